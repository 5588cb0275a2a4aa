"""Finding the release that broke a series, a flag that avoids the fault, and the nodes that cause it."""
