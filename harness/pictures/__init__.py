"""Draws pictures of an output that failed."""
