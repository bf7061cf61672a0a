"""The queries behind the commands, pages and API. They change nothing."""
