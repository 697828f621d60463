"""Curves and products: which ones the data call for, and where they jump."""
