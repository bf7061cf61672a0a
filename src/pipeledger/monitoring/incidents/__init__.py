"""Opens, groups and closes incidents."""
