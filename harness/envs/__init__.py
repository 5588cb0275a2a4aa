"""This package finds releases, builds the environments that hold them, and starts workers in those."""
