"""The HTML pages. Each module has a router, and a template of the same name."""
