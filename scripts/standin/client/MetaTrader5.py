"""Stands in for the MetaTrader5 package, and passes each call to scripts.standin.server."""

import os
from multiprocessing.connection import Client
from typing import Any

__version__ = "(stand-in)"
_pipe = Client(os.environ["STANDIN_ADDRESS"])
_error = 0, ""


def last_error() -> tuple[int, str]:
    return _error


def __getattr__(function: str) -> Any:
    if function.startswith("_"):
        raise AttributeError(function)

    def call(*args: Any, **keywords: Any) -> Any:
        global _error
        _pipe.send((os.getpid(), function, args, keywords))
        result, _error, hang = _pipe.recv()
        if hang:
            from mt5bridge.simulator.faults import hold_gil

            hold_gil(hang)
        return result

    return call
