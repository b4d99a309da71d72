"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from model.tree import Tree, parents


class PruningPath(NamedTuple):
    ccp_alphas: np.ndarray  # the alpha at which each further subtree is cut
    impurities: np.ndarray  # the weighted impurity of the leaves from then on


def _risks(tree: Tree) -> np.ndarray:
    return tree.impurity * tree.nodes["weight"] / tree.nodes["weight"][0]


def prune(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree with the least leaf impurity plus `alpha` for each leaf."""
    if alpha == 0:
        return tree
    left, cost = tree.nodes["left"].tolist(), (_risks(tree) + alpha).tolist()
    for node in reversed(range(len(left))):
        if child := left[node]:
            below = cost[child] + cost[child + 1]
            if cost[node] <= below * (1 + 1e-12):  # so that an alpha from the pruning path cuts its own subtree
                left[node] = 0
            else:
                cost[node] = below
    kept = np.zeros(len(left), bool)
    kept[0] = True
    for node, child in enumerate(left):
        if child and kept[node]:
            kept[child : child + 2] = True

    place = np.cumsum(kept) - 1
    nodes = tree.nodes[kept]
    nodes["left"] = place[left][kept]
    nodes["next"] = np.where(nodes["next"] < 0, -1, place[nodes["next"]])
    return Tree(nodes, tree.values[kept])


def pruning_path(tree: Tree) -> PruningPath:
    alphas, rises = zip((0.0, _risks(tree)[tree.is_leaf].sum()), *_weakest_links(tree), strict=True)
    return PruningPath(np.array(alphas), np.cumsum(rises))


def _weakest_links(tree: Tree) -> Iterator[tuple[float, float]]:
    """Cut the subtree that buys least per leaf, again and again, giving its alpha and the rise in impurity."""
    left, parent = tree.nodes["left"].tolist(), parents(tree.nodes).tolist()
    saving = (tree.gain * tree.nodes["weight"] / tree.nodes["weight"][0]).tolist()
    splits = [int(child > 0) for child in left]
    for node in range(len(left) - 1, 0, -1):
        saving[parent[node]] += saving[node]
        splits[parent[node]] += splits[node]

    # A cut only raises its ancestors' alphas, so a stale one can wait until it comes to the top.
    heap = [(saving[node] / count, node, count) for node, count in enumerate(splits) if count]
    heapq.heapify(heap)
    while splits[0]:
        alpha, node, count = heapq.heappop(heap)
        line = [node]
        while line[-1]:
            line.append(parent[line[-1]])
        if not all(splits[member] for member in line):
            continue
        if count != splits[node]:
            heapq.heappush(heap, (saving[node] / splits[node], node, splits[node]))
            continue
        rise = saving[node]
        for member in line:
            saving[member] -= rise
            splits[member] -= count
        yield alpha, rise
