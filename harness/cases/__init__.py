"""This package reads, checks and generates the models and tensors of a case."""
