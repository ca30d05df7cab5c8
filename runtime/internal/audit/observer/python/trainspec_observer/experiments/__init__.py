"""Runs a script's own code again, from its batch to its loss, and tests what must hold of any training."""
