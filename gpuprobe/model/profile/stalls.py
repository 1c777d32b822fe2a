"""Where in a kernel its warps were when they were sampled, and why they could not go on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from gpuprobe.model.document import Count, Record
from gpuprobe.model.privacy import Public, Text
from gpuprobe.model.profile.places import Excerpt


def summed(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Samples by reason or by fault, the commonest first."""
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


class StalledLine(Record):
    """A line of the user's. A wait is charged to the line that it is for, and library code to its caller."""

    file: Text | None = None  # absent for code that has no line
    line: Count | None = None
    samples: Count
    reasons: dict[str, Count] = {}  # samples by NVIDIA's reason
    instruction: Public = ""  # the opcode that has the most samples of the commonest reason
    unit: Public = ""  # that instruction's class, such as `global load`
    call: Public = ""  # the subroutine in which most of the samples fell
    shown_at: Count | None = None  # another line of this file, where most of the waiting showed
    faults: dict[str, Count] = {}  # by a finding's id, the samples of instructions that may be guilty of it


class StalledInstruction(Record):
    offset: Count
    text: Public
    line: Count | None = None  # a position in `lines`
    samples: Count = 0  # charged to it
    reason: Public = ""  # the commonest among those
    shown: Count = 0  # the samples in which a warp stood at it
    waits_for: Count | None = None  # the offset of the instruction that most of those were charged to, if another

    def renumbered(self, positions: Mapping[int, int]) -> "StalledInstruction":
        """For another list of lines. `positions` gives each old one's new place, if it has one."""
        return self.model_copy(update={"line": None if self.line is None else positions.get(self.line)})


class Stalls(Record):
    """Of one compiled function, whatever launched it. Only its heaviest kind of launch has `code` and `sources`."""

    function: Public = ""  # the same for all kinds that share these samples
    samples: Count
    reasons: dict[str, Count] = {}
    lines: list[StalledLine] = []  # the most sampled first
    code: list[StalledInstruction] = []  # in order; of a long kernel, the stretches that were sampled most
    sources: list[Excerpt] = []
    missing: Literal["lines", "code", "disassembler", "minor", "view"] | None = None  # why no line is named
    widens_floats: bool | None = None  # it computes in FP64, but loads and stores only narrower numbers
