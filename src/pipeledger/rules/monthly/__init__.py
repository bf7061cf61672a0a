"""The pure rules of the monthly report."""
