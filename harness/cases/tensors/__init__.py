"""This package reads a user's tensors from each supported file format."""
