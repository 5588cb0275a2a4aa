"""The report as one HTML file. Python lays out the data, and the scripts in `assets/` draw it."""
