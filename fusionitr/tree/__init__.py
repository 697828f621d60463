"""From a path of solutions to a cluster tree of the arms."""

from fusionitr.tree.hierarchy import ClusterTree, Split, cluster_tree, fusion_graph
from fusionitr.tree.refinement import refine_path

__all__ = ["ClusterTree", "Split", "cluster_tree", "fusion_graph", "refine_path"]
