"""Plots, drawn with matplotlib. Each takes ``ax=`` and returns its axes."""

from fusionitr.plots.comparison import plot_comparison
from fusionitr.plots.convergence import plot_convergence
from fusionitr.plots.dendrogram import plot_dendrogram
from fusionitr.plots.groups import plot_fusion_graph, plot_stability
from fusionitr.plots.paths import plot_paths, plot_tuning
from fusionitr.plots.recruitment import plot_allocation, plot_loss_curves

__all__ = [
    "plot_allocation",
    "plot_comparison",
    "plot_convergence",
    "plot_dendrogram",
    "plot_fusion_graph",
    "plot_loss_curves",
    "plot_paths",
    "plot_stability",
    "plot_tuning",
]
