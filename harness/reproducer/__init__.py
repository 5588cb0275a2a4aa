"""Writes the folder that goes with a bug report. It does not need infermatrix or identify its author."""
