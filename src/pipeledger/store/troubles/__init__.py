"""What says, without a survey of everything, which datasets have bad or missing data."""
