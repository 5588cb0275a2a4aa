"""The data types that every layer shares. Nothing here runs a model or prints a report."""
