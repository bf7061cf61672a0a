"""What was built from bad data, and the reruns that repair it."""
