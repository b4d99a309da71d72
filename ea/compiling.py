"""Says so when numba has to compile, which it does once after installing."""

from collections.abc import Callable

from numba.core import event

NOTICE = "Compiling for this computer. This happens once, and takes some seconds."


class _Listener(event.Listener):
    def __init__(self, say: Callable[[str], object]) -> None:
        self._say: Callable[[str], object] | None = say

    def on_start(self, _: event.Event) -> None:
        say, self._say = self._say, None
        if say:
            say(NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling(say: Callable[[str], object]) -> None:
    event.register("numba:compile", _Listener(say))
