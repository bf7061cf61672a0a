"""What each kind of destination is sent, and how."""
