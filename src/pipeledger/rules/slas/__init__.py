"""Due times, breaches, forecasts and compliance."""
