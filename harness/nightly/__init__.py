"""What changed between two runs, and the nightly run that acts on it."""
