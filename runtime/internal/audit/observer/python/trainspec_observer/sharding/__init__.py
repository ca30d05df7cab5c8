"""Knows how libraries spread a model over ranks."""
