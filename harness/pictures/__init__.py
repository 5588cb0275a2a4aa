"""Pictures of an output that failed."""
