"""A kernel's instructions, in no vendor's terms."""

import re
from dataclasses import dataclass, field

_NO_SCOREBOARD = 7


@dataclass(slots=True)
class Instruction:
    opcode: str
    operands: str
    loops_to: int | None = None  # the position that a backward branch goes to
    # Of NVIDIA's code only:
    predicate: str = ""  # such as !P0
    target: int | None = None  # the position that any branch or call goes to
    routine: str = ""  # the subroutine that it is part of; empty in the kernel itself
    origin: tuple[tuple[str, int], ...] = ()  # its file and line, then each that it was inlined at
    encoding: int | None = None  # the upper 64 bits

    @property
    def text(self) -> str:
        return f"{'@' * bool(self.predicate)}{self.predicate} {self.opcode} {self.operands}".strip()

    # From Volta on, the compiler's schedule is in every instruction. These are masks of its six scoreboards.
    @property
    def fills(self) -> int:
        """Held until it has written its result."""
        return self._board_at(46)

    @property
    def holds(self) -> int:
        """Held until it has written its result, or read its operands."""
        return self.fills | self._board_at(49)

    @property
    def awaits(self) -> int:
        """Those that must be free before it issues."""
        return (self.encoding or 0) >> 52 & 0x3F

    def _board_at(self, shift: int) -> int:
        board = (self.encoding or 0) >> shift & 7
        return 0 if board == _NO_SCOREBOARD else 1 << board


@dataclass
class Listing:
    instructions: list[Instruction] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # as the disassembler printed them, with labels and predicates

    def count(self, opcode_pattern: str) -> int:
        return sum(bool(re.fullmatch(opcode_pattern, instruction.opcode)) for instruction in self.instructions)

    def loops(self) -> list["Listing"]:
        """The bodies of the innermost loops."""
        spans = [(i.loops_to, end) for end, i in enumerate(self.instructions) if i.loops_to is not None]
        inner = [(a, b) for a, b in spans if not any(a <= c and d < b for c, d in spans)]
        return [Listing(self.instructions[start : end + 1]) for start, end in inner]
