"""Puts the trained tokens beside what samplers, references and teachers made of the same tokens."""
