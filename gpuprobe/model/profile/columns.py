"""Tables of whole numbers, held as arrays. Checking, saving, filtering and merging follow from each `Column`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema, core_schema

from gpuprobe.model.document import Record

Integers = NDArray[np.int64]

LATEST_NS = 2**62  # a start plus a duration still fits in 64 bits


def packed(values: Sequence[int] | NDArray[Any]) -> Any:
    """In the narrowest type that holds them."""
    with suppress(OverflowError):
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        least, most = int(array.min(initial=0)), int(array.max(initial=0))
        return array.astype(np.min_scalar_type(min(least, -most - 1)), copy=False)
    return np.array(values, object)  # a thread's number may need all 64 bits


@dataclass(frozen=True)
class Column:
    """Annotates a `list[int]` of a `Columns`."""

    absent: int | str | None = 0  # the value, or the column, that stands in where it is empty; None if it may not be
    into: str | None = None  # the table of the profile in which its values are positions
    moment: bool = False  # it moves with the clock
    least: int = 0
    below: int = LATEST_NS

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_wrap_validator_function(
            lambda values, as_list: packed(values if isinstance(values, np.ndarray) else as_list(values)),
            handler(source),
            serialization=core_schema.plain_serializer_function_ser_schema(_listed),
        )


def _listed(values: Any) -> Any:
    return values.tolist() if isinstance(values, np.ndarray) else values


class Columns(Record):
    """`table["name"]` is a column as an array, with its stand-in where it is empty.

    `table.name` is the list that users' programs know. It takes ten times the memory, so gpuprobe never asks for it.
    """

    @classmethod
    def declared(cls) -> dict[str, Column]:
        return {name: field.metadata[0] for name, field in cls.model_fields.items()}

    @classmethod
    def of(cls, **columns: Any) -> Self:
        """From arrays or lists."""
        return cls(**columns)

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[int]], *names: str) -> Self:
        return cls.of(**dict(zip(names, np.array(rows, np.int64).reshape(-1, len(names)).T, strict=True)))

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        for name, column in self.declared().items():
            values = vars(self)[name]
            if len(values) != self.rows and (len(values) or column.absent is None):
                raise ValueError(f"{name} has {len(values)} entries where {next(iter(vars(self)))} has {self.rows}")
            if len(values) and not column.least <= int(np.min(values)) <= int(np.max(values)) < column.below:
                raise ValueError(f"{name} holds a negative or impossibly large number")
        return self

    if not TYPE_CHECKING:

        def __getattribute__(self, name):
            value = super().__getattribute__(name)
            if isinstance(value, np.ndarray):
                value = vars(self)[name] = value.tolist()  # kept, so that it can be changed in place
            return value

        def __iter__(self):
            return ((name, getattr(self, name)) for name, _ in super().__iter__())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()

    @property
    def rows(self) -> int:
        return len(next(iter(vars(self).values())))

    def has(self, name: str) -> bool:
        return len(vars(self)[name]) > 0

    def __getitem__(self, name: str) -> Integers:
        if not self.has(name):
            absent = self.declared()[name].absent
            return self[absent] if isinstance(absent, str) and self.rows else np.full(self.rows, absent or 0, np.int64)
        values = np.asarray(packed(vars(self)[name]))
        return (values % 2**63 if values.dtype == object else values).astype(np.int64)

    def _unknown(self) -> dict[str, list[Any]]:
        """The columns that a later release added."""
        extra = self.model_extra or {}
        return {name: cells for name, cells in extra.items() if isinstance(cells, list) and len(cells) == self.rows}

    def replaced(self, **columns: NDArray[Any]) -> Self:
        return self.model_copy(update={name: packed(values) for name, values in columns.items()})

    def take(self, rows: NDArray[Any]) -> Self:
        """`rows` are positions, or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        unknown = {name: [cells[row] for row in rows] for name, cells in self._unknown().items()}
        known = {name: packed(values)[rows] for name, values in vars(self).items() if len(values)}
        return self.model_copy(update=unknown | known)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Where a part lacks a column of a later release, its cells are None."""
        names = [name for name in cls.model_fields if any(part.has(name) for part in parts)]
        columns: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in names}
        for name in dict.fromkeys(name for part in parts for name in part._unknown()):
            columns[name] = [cell for part in parts for cell in part._unknown().get(name, [None] * part.rows)]
        return cls(**columns)

    def moved(self, shift_ns: int, positions: Mapping[str, NDArray[Any]]) -> Self:
        """On another clock. `positions` has, for each table that changes, the new position of each old one."""
        changed = {}
        for name, column in self.declared().items():
            if column.moment and self.has(name):
                changed[name] = self[name] + shift_ns
            elif column.into and column.into in positions and (self.has(name) or column.absent == 0):
                changed[name] = np.append(positions[column.into], -1)[self[name]]  # -1, for none, stays
        return self.replaced(**changed)
