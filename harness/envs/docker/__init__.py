"""This package runs cells in containers. Files are copied and never mounted, so the engine may be remote."""
