"""Keeps a watched script from changing anything on a server."""
