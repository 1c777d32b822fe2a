"""What the director was asked to do, and what it did in one process. Launches are named by their numbers."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gpuprobe.collectors.nvidia.one_run.beat import Beat
from gpuprobe.errors import InputError
from gpuprobe.files import write_atomically
from gpuprobe.model.document import Device
from gpuprobe.model.profile.timeline import START_UP


class Orders(BaseModel):
    devices: list[Device]
    samples: bool  # counters, and instructions
    passes: bool
    budget_s: float
    patience_s: float
    records_all: bool = False
    kernel: re.Pattern[str] | None = None  # only these get passes
    in_job: bool = False  # other ranks take the same phases, whether they count or not


class Stretch(BaseModel):
    """Launches that were recorded."""

    phase: str = START_UP
    first: int
    end: int | None = None  # absent where the program ended first
    marks: list[int] = []  # where its steady steps begin
    interval_ns: int = 0  # of the sampler; 0 where it was off


class Loop(BaseModel):
    """One loop's turn with the instruments."""

    beat: Beat
    device: int  # the process's own ordinal
    clocked: list[tuple[int, int | None]] = []  # from and to which of the tracer's steps it was the one followed
    stretches: list[Stretch] = []
    metrics: list[str] = []  # of the passes
    targets: list[int] = []
    passes_plain: bool = True  # each had a step like the others, and nothing else
    counters_taken: bool = False  # by another process that gpuprobe directs, in this profile or another
    counters_tried: bool = False  # the program lasted until every instrument for counting had had its turn
    over: bool = False  # and all the others too


class Course(BaseModel):
    stretches: list[Stretch] = [Stretch(first=0)]  # outside any loop's turn
    loops: list[Loop] = []
    records_all: bool = False
    failure: str | None = None  # of the director itself

    def save(self, notes: Path) -> None:
        with suppress(InputError):  # a full disk has a notice of its own
            write_atomically(notes.with_suffix(".course"), self.model_dump_json())

    @classmethod
    def read(cls, notes: Path) -> Self | None:
        path = notes.with_suffix(".course")
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None
