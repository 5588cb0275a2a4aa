"""Writes, reads, packs and merges run folders. docs/results.md describes their format."""
