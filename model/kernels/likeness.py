"""How much a window resembles each verb. A row's result does not depend on the rows beside it, to the last bit."""

import math

import numpy as np

from model.kernels import inner, kernel

# Similarity reaches 0 this far beyond the nearest verb, in template sizes. Most windows then have one or two verbs,
# which keeps the paths of a row few.
REACH = 0.5


@inner
def _distance(window: np.ndarray, template: np.ndarray, scale: float) -> float:
    """The root mean square difference from `scale` times a template, with the window's mean removed."""
    mean = squares = 0.0
    for i in range(window.shape[0]):
        mean += window[i] - window[0]  # so that a flat window comes to exactly 0
    mean /= window.shape[0]
    for i in range(window.shape[0]):
        difference = window[i] - window[0] - mean - scale * template[i]
        squares += difference * difference
    return math.sqrt(squares / window.shape[0])


@kernel
def measure(windows: np.ndarray, sizes: np.ndarray) -> None:
    """Write each window's distance from a flat line."""
    for row in range(windows.shape[0]):
        for attribute in range(windows.shape[1]):
            sizes[row, attribute] = _distance(windows[row, attribute], windows[row, attribute], 0.0)


@kernel
def liken(windows: np.ndarray, scales: np.ndarray, templates: np.ndarray, similarities: np.ndarray) -> None:
    """A window with a missing value resembles every verb equally."""
    verbs = templates.shape[0]
    for row in range(windows.shape[0]):
        for attribute in range(windows.shape[1]):
            cell, scale = similarities[row, attribute], scales[attribute]
            nearest, total = np.inf, 0.0
            for verb in range(verbs):
                cell[verb] = _distance(windows[row, attribute], templates[verb], scale) / scale
                nearest = cell[verb] if cell[verb] < nearest else nearest
            for verb in range(verbs):
                cell[verb] = max(0.0, 1 - (cell[verb] - nearest) / REACH) if nearest < np.inf else 1.0
                total += cell[verb]
            for verb in range(verbs):
                cell[verb] /= total
