"""Follows the passes over a script's DataLoaders, and can carry it through whole epochs in a few steps."""
