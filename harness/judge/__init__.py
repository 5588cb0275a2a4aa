"""Pure comparison: from measurements and a reference to a verdict."""
