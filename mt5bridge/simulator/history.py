"""An account's past deals or orders, indexed so that a query costs no more than its answer."""

from bisect import bisect_left, bisect_right
from typing import Any, Protocol


class History(Protocol):
    def add(self, time: int, record: Any) -> None: ...

    def between(self, start: int, end: int) -> list[Any]:
        """Oldest first, with both ends included."""

    def of_position(self, identifier: int) -> list[Any]: ...

    def of_ticket(self, ticket: int) -> list[Any]: ...


class MemoryHistory:
    def __init__(self) -> None:
        self._times: list[int] = []
        self._records: list[Any] = []
        self._positions: dict[int, list[Any]] = {}
        self._tickets: dict[int, Any] = {}

    def add(self, time: int, record: Any) -> None:
        row = bisect_right(self._times, time)
        self._times.insert(row, time)
        self._records.insert(row, record)
        self._positions.setdefault(record.position_id, []).append(record)
        self._tickets[record.ticket] = record

    def between(self, start: int, end: int) -> list[Any]:
        return self._records[bisect_left(self._times, start) : bisect_right(self._times, end)]

    def of_position(self, identifier: int) -> list[Any]:
        return self._positions.get(identifier, [])

    def of_ticket(self, ticket: int) -> list[Any]:
        return [self._tickets[ticket]] if ticket in self._tickets else []
