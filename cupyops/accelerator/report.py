"""How many calls were served, and why the others were left to CuPy."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from ..calls.display import Table

SERVED = "served"
SMALL = "too small to gain"

#: The calls of the whole process, by function and outcome.
COUNTS: defaultdict[tuple[str, str], int] = defaultdict(int)


class Row(NamedTuple):
    function: str
    served: int
    left: int
    why: tuple[str, ...]


class Report:
    """The calls since it was made, until it is closed. It prints as a table."""

    def __init__(self) -> None:
        self._first = Counter(COUNTS.copy())
        self._last: Counter[tuple[str, str]] | None = None

    def close(self) -> None:
        if self._last is None:
            self._last = Counter(COUNTS.copy())

    def rows(self) -> Table:
        last = Counter(COUNTS.copy()) if self._last is None else self._last
        outcomes: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for (function, outcome), count in (last - self._first).most_common():
            outcomes[function.removeprefix("cupy_")][outcome] = count
        rows = []
        for function, counts in sorted(outcomes.items()):
            served = counts.pop(SERVED, 0)
            why = tuple(f"{reason} ({count})" for reason, count in counts.items())
            rows.append(Row(function, served, sum(counts.values()), why))
        return Table(Row._fields, rows)

    @property
    def served(self) -> dict[str, int]:
        """The number of calls of each function that ran our kernels."""
        return {row.function: row.served for row in self.rows() if row.served}

    def __repr__(self) -> str:
        return repr(self.rows())

    def _repr_html_(self) -> str:
        return self.rows()._repr_html_()
