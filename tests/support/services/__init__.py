"""Loopback stand-ins for the services that alerts go to, each written from its documented rules."""
