"""Plots, drawn with matplotlib. Each takes ``ax=`` and returns its axes."""

from fusionitr.plots.capacity import plot_capacity
from fusionitr.plots.comparison import plot_comparison
from fusionitr.plots.complexity import plot_complexity
from fusionitr.plots.convergence import plot_convergence
from fusionitr.plots.dendrogram import plot_dendrogram
from fusionitr.plots.effects import plot_effects
from fusionitr.plots.forest import plot_forest
from fusionitr.plots.groups import plot_fusion_graph, plot_stability
from fusionitr.plots.paths import plot_paths, plot_tuning
from fusionitr.plots.power import plot_power
from fusionitr.plots.recruitment import plot_allocation, plot_loss_curves
from fusionitr.plots.regime import plot_regime
from fusionitr.plots.study import plot_study
from fusionitr.plots.survival import plot_survival

__all__ = [
    "plot_allocation",
    "plot_capacity",
    "plot_comparison",
    "plot_complexity",
    "plot_convergence",
    "plot_dendrogram",
    "plot_effects",
    "plot_forest",
    "plot_fusion_graph",
    "plot_loss_curves",
    "plot_paths",
    "plot_power",
    "plot_regime",
    "plot_stability",
    "plot_study",
    "plot_survival",
    "plot_tuning",
]
