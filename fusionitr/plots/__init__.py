"""Plots, drawn with matplotlib. Each takes ``ax=`` and returns its axes."""

from fusionitr.plots.recruitment import plot_allocation, plot_loss_curves

__all__ = ["plot_allocation", "plot_loss_curves"]
