"""Cells in containers. Files are copied and never mounted, so the engine may be on another machine."""
