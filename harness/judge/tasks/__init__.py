"""Comparisons that suit an output's task, such as detection. docs/comparing.md has their defaults."""
