"""Finds out which tokens a micro-batch trains on, and how hard, whatever the loss code."""
