"""Collectors that question the model by running it again, once the script has no more use for it."""
