"""Examines a model one layer at a time, so that its size does not matter and rounding does not pile up."""
