"""Turns a worker's measurements and a reference into a verdict. Nothing here runs a model."""
