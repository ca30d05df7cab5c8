"""Follows a real run to its end, by recording a few steps now and then. Each such stretch is a window."""
