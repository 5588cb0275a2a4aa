"""Joins several runs into one. docs/merging.md gives the rules."""
