"""Plots, drawn with matplotlib. Each takes ``ax=`` and returns its axes."""
