"""The folder that goes with a bug report. Nothing in it needs infermatrix, or tells who made it."""
