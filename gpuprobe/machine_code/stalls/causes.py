"""The instruction that a stalled warp waits for. A sample names the one that it would issue next."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from gpuprobe.machine_code.listing import Instruction
from gpuprobe.machine_code.mix import WGMMA, kind_of
from gpuprobe.machine_code.stalls.lanes import registers_of, written_by

_THROUGH_L1 = ("global load", "global store", "local memory", "atomic", "bulk copy")
_VARIABLE_LATENCY = re.compile(
    r"LD|ST[GSL]?\b|ATOM|RED|TEX|TLD|MUFU|S2U?R|SHFL|[FI]2[FI]\b|FRND|POPC|FLO|BREV|MATCH|D[AMFS]"
)
_ENDS = re.compile(r"BRA(\.U)?$|EXIT|RET|BRX|JM[PX]")
# Reasons that are about an earlier instruction, and which.
_ANY_BEFORE = ("wait", "branch_resolving")
_AFTER = {
    "barrier": re.compile(r"BAR\b|UCGABAR|WARPSYNC"),
    "membar": re.compile(r"MEMBAR|FENCE"),
    "sleeping": re.compile(r"NANOSLEEP|SYNCS"),
    "warpgroup_arrive": WGMMA,
    "gmma": WGMMA,
    "drain": re.compile(r"(ST[GL]?|REDG?|ATOMG?)\b"),
    **dict.fromkeys(_ANY_BEFORE, re.compile("")),
}
_FARTHEST = 2000  # instructions searched for one wait


class Causes:
    def __init__(self, instructions: list[Instruction]) -> None:
        self._instructions = instructions
        self._before: dict[int, list[int]] = defaultdict(list)
        for position, each in enumerate(instructions):
            if each.target is not None:
                self._before[each.target].append(position)
            # A branch may have its condition among its operands.
            if each.predicate or not _ENDS.match(each.opcode) or re.match(r"!?U?P\d", each.operands):
                self._before[position + 1].append(position)

    def of(self, position: int, reason: str) -> list[int]:
        """Their positions. Several where they share a scoreboard or lie on different paths; else the waiter's own."""
        if position and self._instructions[position - 1].opcode == "EXIT" and reason in ("drain", *_ANY_BEFORE):
            position -= reason == "drain" or not self._before[position]  # a warp that has left still points past it
        if reason in _AFTER:
            found = self._search(position, lambda each: (hit := bool(_AFTER[reason].match(each.opcode)), hit))
        elif reason in ("long_scoreboard", "short_scoreboard"):
            found = self._producers(position, slow=reason == "long_scoreboard")
        else:
            found = []
        return found or [position]

    def _producers(self, position: int, *, slow: bool) -> list[int]:
        """Long waits are for what goes through L1, and short ones for the rest."""
        waiter = self._instructions[position]
        if waiter.opcode.startswith("DEPBAR"):  # for a number of asynchronous copies
            return self._search(position, lambda each: (each.opcode.startswith("LDGSTS"), each is waiter))
        judges = [partial(_by_board, 1 << bit) for bit in range(6) if waiter.awaits >> bit & 1]
        if waiter.encoding is None:
            judges = [partial(_by_register, register) for register in registers_of(waiter)]
        found = sorted({at for judge in judges for at in self._search(position, judge)})
        fitting = [at for at in found if _is_slow(self._instructions[at]) == slow]
        if not fitting and waiter.encoding is None:  # it overwrites an operand, or shares a scoreboard
            return self._search(position, lambda each: (hit := _varies(each) and _is_slow(each) == slow, hit))
        return fitting or found

    def _search(self, start: int, judge: Callable[[Instruction], tuple[int, int]]) -> list[int]:
        """Backwards along every path. `judge` says whether an instruction is a cause, and whether the path ends."""
        found, seen, pending = [], set[int](), list(self._before[start])
        while pending and len(seen) < _FARTHEST:
            if (position := pending.pop()) not in seen:
                seen.add(position)
                is_cause, is_end = judge(self._instructions[position])
                found += [position] * bool(is_cause)
                pending += () if is_end else self._before[position]
        return found


def _is_slow(instruction: Instruction) -> bool:
    return kind_of(instruction.opcode) in _THROUGH_L1 and not instruction.opcode.startswith("ATOMS")


def _varies(instruction: Instruction) -> bool:
    return bool(_VARIABLE_LATENCY.match(instruction.opcode))


def _by_board(board: int, instruction: Instruction) -> tuple[int, int]:
    return instruction.holds & board, instruction.awaits & board


def _by_register(register: str, instruction: Instruction) -> tuple[int, int]:
    """For a listing without encodings. An earlier use of the register has done the waiting already."""
    writes = register in written_by(instruction)
    return writes and _varies(instruction), not instruction.predicate and (
        writes or register in registers_of(instruction)
    )
