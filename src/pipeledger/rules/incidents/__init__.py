"""Root causes, flapping and routing."""
