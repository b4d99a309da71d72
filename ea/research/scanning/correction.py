"""P-values that allow for the whole scan: how often luck's best market does as well (Westfall and Young's step-down).

Each null run tosses one coin for each stretch of calendar time, and every market obeys it. Markets whose results move
together thus count as little more than one, and unrelated ones count in full.
"""

from collections.abc import Sequence

import numpy as np

from ea.research.null import share_as_good
from ea.research.scanning.stretches import Stretches

NULL_RUNS = 4000
_TIE = 1e-4  # sums in single precision that differ by less are the same


def score(market: Stretches) -> float:
    """What timing earned, over its noise, so that a large lot or a wild market gains nothing."""
    return float(_in_noise(market).sum())


def aligned(markets: Sequence[Stretches]) -> list[Stretches]:
    """All on the same stretches, except a history too short for them. That shares only the tosses that begin one."""
    width = max(each.width for each in markets)
    return [each.towards(width) for each in markets]


def corrected(markets: Sequence[Stretches]) -> list[float]:
    """Each market is set against the best null run among itself and those that score lower."""
    starts = np.unique(np.concatenate([each.starts for each in markets]))
    coins = np.random.default_rng(0).integers(0, 256, (len(starts), NULL_RUNS // 8), np.uint8)
    scores = [score(each) for each in markets]
    order, best, p_values = np.argsort(scores, kind="stable"), np.full(NULL_RUNS, -np.inf), np.ones(len(markets))
    for number in order:
        market = markets[number]
        if market.timing.any():
            turned = np.unpackbits(coins[np.searchsorted(starts, market.starts)], axis=1)
            best = np.maximum(best, scores[number] - 2 * np.einsum("i,ij", _in_noise(market), turned))
            p_values[number] = share_as_good(best, scores[number] - _TIE)
    p_values[order[::-1]] = np.maximum.accumulate(p_values[order[::-1]])  # none passes before a better one
    return [float(p) for p in p_values]


def _in_noise(market: Stretches) -> np.ndarray:
    return (market.timing / (np.linalg.norm(market.timing) or 1.0)).astype(np.float32)
