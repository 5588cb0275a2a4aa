"""Presents results as tables, sentences and data. `run_formats.py` lists the formats of a run."""
