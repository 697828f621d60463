"""Runnable studies. Each module is one command: ``python -m validation.<name>``."""
