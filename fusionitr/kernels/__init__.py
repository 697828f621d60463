"""Compiled numerics and nothing else: quadratics, proxes, cuts and polishers."""
