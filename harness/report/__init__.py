"""A run as a table, as sentences, and as data."""
