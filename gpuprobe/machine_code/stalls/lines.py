"""The user's line behind each instruction."""

import linecache
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpuprobe.machine_code.listing import Instruction
from gpuprobe.machine_code.stalls.lost_lines import with_lost_lines

Line = tuple[str, int]

_LIBRARY = re.compile(
    r"/(site|dist)-packages/|^/usr/(include|lib)/|/(cuda[\w.-]*|targets/[\w-]+)/include/"
    r"|/include/(c\+\+|crt|cccl|cub|cuda|thrust|cutlass|cute|cooperative_groups|ATen|c10|torch)/"
    r"|/tl_templates/|/tilelang/(language|cuda)/|/triton/language/|/helion/runtime/"
    r"|(^|/)(__nv_\w+|(sm_\d+|cuda_(fp\d+|bf16|pipeline|awbarrier)|device_(atomic_)?functions|mma)\w*\.h(pp)?)$"
)
_DEFINITION = re.compile(r"\s*def (\w+)\(")
_ADDED = ("BAR", "SYNCS", "WARPGROUP.DEPBAR", "UTMALDG")
_NEARLY_ALL = 0.9
_FARTHEST = 64  # instructions from a wait to the statement that it guards


def users_lines(instructions: list[Instruction]) -> list[Line | None]:
    """The innermost that is no library's. The kernel's own file is the user's, wherever it lies.

    None for an instruction without a line, and within a library's subroutine: its callers are to blame. Inlined
    code whose caller cannot be found keeps the library's line.
    """
    instructions = _unwrapped(with_lost_lines(instructions))
    home = next((each.origin[-1][0] for each in instructions if each.origin), None)

    def own(instruction: Instruction) -> Iterator[Line]:
        return (at for at in instruction.origin if at[1] and (at[0] == home or not _LIBRARY.search(at[0])))

    lines = [next(own(each), None) for each in instructions]
    known, previous, caller = set(filter(None, lines)), next(filter(None, lines), None), None
    library = ""  # its helpers are not named at the call, so they stay with the caller that was last found
    for position, each in enumerate(instructions):
        if lines[position]:
            previous = lines[position]
        elif each.origin and not each.routine and previous:
            caller = _caller(each.origin[-1], previous, known) or (caller if each.origin[-1][0] == library else None)
            library = each.origin[-1][0]
            lines[position] = (caller or each.origin[-1]) if each.origin[-1][1] else previous
    return [
        _guarded(instructions, lines, at) or line if each.opcode.startswith(_ADDED) and _is_definition(line) else line
        for at, (each, line) in enumerate(zip(instructions, lines, strict=True))
    ]


def _unwrapped(instructions: list[Instruction]) -> list[Instruction]:
    """A library's kernel that only calls its body, as CUTLASS's does, would have all its samples on that one call."""
    calls = Counter(each.origin[-1] for each in instructions if len(each.origin) > 1)
    for call, count in calls.most_common(1):
        if _LIBRARY.search(call[0]) and count >= _NEARLY_ALL * sum(bool(each.origin) for each in instructions):
            return [
                replace(each, origin=each.origin[:-1]) if each.origin and each.origin[-1][0] == call[0] else each
                for each in instructions
            ]
    return instructions


def _is_definition(line: Line | None) -> bool:
    return line is not None and line[0].endswith(".py") and bool(_DEFINITION.match(linecache.getline(*line)))


def _guarded(instructions: list[Instruction], lines: list[Line | None], position: int) -> Line | None:
    """Triton gives the waits and copies that it adds the line of the `def`. They are for the next statement."""
    for _ in range(_FARTHEST):
        each = instructions[position]
        jumps = each.opcode.startswith(("BRA", "BRX", "EXIT")) and not each.predicate
        following = each.target if jumps else position + 1
        if following is None or following >= len(instructions):
            break
        if lines[position := following] and not _is_definition(lines[position]):
            return lines[position]
    return None


def _caller(library_line: Line, previous: Line, known: set[Line]) -> Line | None:
    """Triton 3.6 does not record where its own functions were inlined: take the next line that names the function."""
    file, number = library_line
    if not all(name.endswith(".py") and Path(name).is_file() for name in (file, previous[0])):
        return None
    above = (_DEFINITION.match(line) for line in reversed(linecache.getlines(file)[:number]))
    if not (definition := next(filter(None, above), None)):
        return None
    call, own = re.compile(rf"\b{definition[1]}\("), [line for name, line in known if name == previous[0]]
    callers = [at for at in range(min(own), max(own) + 1) if call.search(linecache.getline(previous[0], at))]
    nearest = min(callers, key=lambda at: (at < previous[1], abs(at - previous[1])), default=None)
    return (previous[0], nearest) if nearest else None
