"""The calling end of the pipe to a simulated terminal in another process. It loads no heavy library."""

import os
from functools import partial
from typing import Any, NamedTuple


class Question(NamedTuple):
    process: int
    function: str
    args: tuple
    keywords: dict[str, Any]


class Remote:
    """Stands where the `MetaTrader5` module stands. Each answer also brings the last error and a clock."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._error, self.seconds = pipe, (0, ""), 0.0

    def __getattr__(self, function: str) -> Any:
        if function.startswith("_"):
            raise AttributeError(function)
        return partial(self.ask, function)

    def ask(self, function: str, *args: Any, **keywords: Any) -> Any:
        self._pipe.send(Question(os.getpid(), function, args, keywords))
        result, self._error, self.seconds, hang = self._pipe.recv()
        if hang:
            from mt5bridge.simulator.faults import hold_gil

            hold_gil(hang)
        return result

    def last_error(self) -> tuple[int, str]:
        return self._error
