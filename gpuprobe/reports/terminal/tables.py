"""A grid in the width that there is. No figure is ever cut short.

Cells' notes go first, then optional columns, the widest first, and last the table is cut into several.
"""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from gpuprobe.phrases import plural
from gpuprobe.reports.page import Cell, Grid, Row
from gpuprobe.reports.terminal.parts import STYLES, text
from gpuprobe.roofline.names import shortened

_MAIN_ROWS = 40
_LEAST_TEXT = 22  # characters, to which a name or a sentence may give way
_GAP = 2


def rows_in_a_terminal(grid: Grid) -> int:
    return min(len(grid.rows), grid.terminal_rows or _MAIN_ROWS * grid.main)


class FittedGrid:
    def __init__(self, grid: Grid, rows: int, counts_the_rest: bool = True) -> None:
        self._grid, self._rows, self._rest = grid, grid.rows[:rows], (len(grid.rows) - rows) * counts_the_rest

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        grid, room = self._grid, options.max_width
        kept = [at for at, column in enumerate(grid.columns) if not column.beneath]
        notes = sum(self._width(at, True) + _GAP for at in kept) - _GAP <= room
        for at in sorted((at for at in kept if grid.columns[at].optional), key=self._width, reverse=True):
            if not self._fits(kept, room):
                kept.remove(at)
        tables = [kept[:2]]
        for at in kept[2:]:
            if not self._fits([*tables[-1], at], room):
                tables.append(kept[:1])
            tables[-1].append(at)
        for columns in tables:
            yield from self._table(console, columns, notes, room)
            yield from [Text()] * (columns is not tables[-1])
        more = f" The report has {plural(self._rest, 'more row')}." * bool(self._rest)
        yield from [text((grid.reading + more).strip(), "dim")] * bool(grid.reading + more)

    def _title(self, at: int) -> str:
        return self._grid.columns[at].short or self._grid.columns[at].title

    def _width(self, at: int, notes: bool = False) -> int:
        """A title may wrap between its words."""
        cells = (_cell(row.cells[at], notes and at > 0).cell_len for row in self._rows)
        return max(1, *map(len, self._title(at).split()), *cells)

    def _least(self, at: int) -> int:
        return self._width(at) if self._grid.columns[at].numeric else min(self._width(at), _LEAST_TEXT)

    def _fits(self, columns: list[int], room: int) -> bool:
        return sum(self._least(at) + _GAP for at in columns) - _GAP <= room

    def _table(self, console: Console, columns: list[int], notes: bool, room: int) -> Iterator[Text]:
        widths = {at: self._width(at, notes) for at in columns}
        while (spare := room - sum(widths.values()) - _GAP * (len(columns) - 1)) < 0:
            widest = max(columns, key=lambda at: (widths[at] > self._least(at), widths[at]))
            widths[widest] -= 1
        for at in columns:
            added = min(spare, max(0, len(self._title(at)) - widths[at]))
            widths[at], spare = widths[at] + added, spare - added
        yield from self._lines(console, {at: text(self._title(at), "bold") for at in columns}, widths)
        names = [shortened(row.cells[0].text, widths[0]) for row in self._rows]
        notes_of = defaultdict(set)  # rows that show one name are told apart by its note, such as a kernel's launch
        for name, row in zip(names, self._rows, strict=True):
            notes_of[name].add(row.cells[0].note)
        for name, row in zip(names, self._rows, strict=True):
            cells = {at: _cell(row.cells[at], notes and at > 0) for at in columns}
            if row.detail is not None:  # a kernel, whose name may fill pages
                cells[0] = text(name)
            yield from self._lines(console, cells, widths)
            distinction = row.cells[0].note.partition(" · ")[0] * (len(notes_of[name]) > 1)
            parts = (text(distinction, "dim"), text(self._beneath(row, [] if notes else columns[1:]), "red"))
            if beneath := Text(" · ").join(filter(None, parts)):
                yield from (Text(" " * _GAP) + line for line in beneath.wrap(console, room - _GAP, overflow="fold"))

    def _lines(self, console: Console, cells: dict[int, Text], widths: dict[int, int]) -> Iterator[Text]:
        wrapped = {at: cell.wrap(console, max(1, widths[at]), overflow="fold") for at, cell in cells.items()}
        for number in range(max(map(len, wrapped.values()))):
            parts = {at: lines[number] if number < len(lines) else Text() for at, lines in wrapped.items()}
            for at, part in parts.items():
                part.rstrip()
                part.align("right" if self._grid.columns[at].numeric else "left", widths[at])
            line = Text(" " * _GAP).join(parts.values())
            line.rstrip()
            yield line

    def _beneath(self, row: Row, without_notes: list[int]) -> str:
        """The note of a cell that reports trouble is never dropped."""
        cells = [cell.text for cell, column in zip(row.cells, self._grid.columns, strict=True) if column.beneath]
        notes = [row.cells[at].note for at in without_notes if row.cells[at].tone == "bad"]
        return "; ".join(filter(None, (*cells, *notes)))


def _cell(cell: Cell, with_note: bool) -> Text:
    shown = text(cell.text + "†" * cell.published, STYLES[cell.tone or "neutral"])
    return Text.assemble(shown, text(f" ({cell.note})", "dim")) if with_note and cell.note else shown
