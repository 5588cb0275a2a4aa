"""This package turns a matrix file, or a model given without one, into a list of cells. It runs nothing."""
