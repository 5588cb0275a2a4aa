"""Comparisons that fit what an output is for. docs/comparing.md has their defaults."""
