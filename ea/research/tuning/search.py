"""The search, and the verdict on its choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ea.data.dataset import Dataset
from ea.research.backtest import Backtest, backtest
from ea.research.forecast import start_of
from ea.research.null import share_as_good
from ea.research.tuning.space import families
from ea.research.tuning.trials import Trial, changed, for_workers, run_family
from ea.research.tuning.workers import Mapper
from ea.research.verdict import LEVEL, Verdict
from mt5bridge.errors import UserError
from mt5bridge.timeframes import stamp

LEAST_BARS = 300  # to trade on, in the folds and the final period together
LEAST_TRADES = 20  # without a floor, the best way to trade a market with no edge is not to
# The combined p-value reaches LEVEL just when the final period's is at most 0.1 and the search's at most 0.25.
_FINAL_LEVEL = 0.1
_SEARCH_WEIGHT = _FINAL_LEVEL**2 / LEVEL


@dataclass(frozen=True)
class Search:
    trials: list[Trial]  # the first is the present settings

    @cached_property
    def contenders(self) -> list[int]:
        active = [number for number, trial in enumerate(self.trials) if trial.trades >= LEAST_TRADES]
        return active or list(range(len(self.trials)))

    @property
    def winner(self) -> int:
        return max(self.contenders, key=lambda number: self.trials[number].score)

    @property
    def best(self) -> Trial:
        return self.trials[self.winner]

    @property
    def lucky_bests(self) -> np.ndarray:
        """For each null run, what the same search would have found had coins decided every trial's result."""
        return np.max([self.trials[number].lucky_scores for number in self.contenders], axis=0)

    @property
    def p_value(self) -> float:
        """Of the best score, corrected for all the trials and for how alike they are."""
        return share_as_good(self.lucky_bests, self.best.score)


@dataclass(frozen=True)
class Tuning:
    search: Search
    final: Backtest  # of the best settings, on the bars that the search never saw
    searched_before: bool  # an earlier search chose the first trial on these bars, so its score proves nothing

    @property
    def verdict(self) -> Verdict:
        final = self.final.verdict
        return final if self.searched_before else replace(final, p_value=combined(self.search.p_value, final.p_value))


def combined(search: float, final: float) -> float:
    """The chance that luck does as well in both periods. They share no bars, so their p-values are independent.

    However well the search went, it cannot make up for a poor final period.
    """
    worse = max(final, _SEARCH_WEIGHT * search)
    return worse * min(1.0, worse / _SEARCH_WEIGHT)


def tune(
    dataset: Dataset,
    wanted: int | None,
    trials: int,
    seed: int,
    mapper: Mapper = map,
    progress: Callable[[int], object] = lambda _: None,
) -> Tuning:
    """Searches on the first two thirds of the bars from `wanted` on."""
    shortest = min(dataset.instruments, key=lambda each: each.bars.time[-1])
    times = shortest.bars.resample(shortest.period).time
    drawn = families(dataset.settings, min(each.period for each in dataset.instruments), len(times), trials, seed)
    start = max(start_of(changed(dataset, family.model), wanted) for family in drawn)
    times = times[times >= start]
    if len(times) < LEAST_BARS:
        raise UserError(
            f"Too few bars to tune on: {len(times):,} from {stamp(start)}, when every trial is ready to trade, and "
            f"it takes {LEAST_BARS}. Give more history or a wider --from and --to, or lower model.train_bars."
        )
    split = int(times[len(times) * 2 // 3])
    done: list[Trial] = []
    for family in mapper(partial(run_family, for_workers(dataset.until(split)), start), drawn):
        done += family
        progress(len(done))
    search, before = Search(done), dataset.settings.tuned
    chosen = changed(dataset, search.best.changes | {"tuned": before.after(start, split, len(done)).model_dump()})
    return Tuning(search, backtest(chosen, split), before.overlaps(start, split))
