"""What each kind of statement does to a session."""
