"""Checking and timing cells. `Session` does both, and `run_plan` applies it to a whole plan."""
