"""Renders a run as one HTML file. Python prepares the data, and the scripts in `assets/` draw it."""
