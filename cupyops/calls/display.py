"""Rows that show as a table, in a terminal and in a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any


def _text(cell: Any) -> str:
    return ", ".join(cell) if isinstance(cell, tuple) else str(cell)


class Table(list[Any]):
    def __init__(self, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        super().__init__(rows)
        self.headings = headings

    def _lines(self) -> list[list[str]]:
        return [list(map(_text, row)) for row in (self.headings, *self)]

    def __repr__(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        rows = []
        for number, line in enumerate(self._lines()):
            tag = "td" if number else "th"
            cells = [f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in line]
            rows.append(f"<tr>{''.join(cells)}</tr>")
        return f"<table>{''.join(rows)}</table>"
