"""Instructions for which ptxas records no line, so that they seem to have the line of whatever lies before them."""

from collections.abc import Iterator
from dataclasses import replace

from gpuprobe.machine_code.listing import Instruction
from gpuprobe.machine_code.mix import WGMMA

_LONGEST_RETRY = 8  # instructions


def with_lost_lines(instructions: list[Instruction]) -> list[Instruction]:
    lenders = dict(_products(instructions)) | dict(_retries(instructions))
    return [replace(each, origin=lenders[at].origin) if at in lenders else each for at, each in enumerate(instructions)]


def _products(instructions: list[Instruction]) -> Iterator[tuple[int, Instruction]]:
    """Each wgmma, and the fence that opens its batch.

    CuTe DSL gives its fence the line of all that has none, as of the exit. That says less than a neighbour's.
    """
    fence: Instruction | None = None
    exits = {each.origin for each in instructions if each.opcode == "EXIT"}
    for at, each in enumerate(instructions):
        if each.opcode.startswith("WARPGROUP.ARRIVE"):
            fence = None if each.origin in exits else each
        elif fence and WGMMA.match(each.opcode):
            yield at, fence
            fence = None if "gsb" in each.operands else fence  # which the last of a batch has


def _retries(instructions: list[Instruction]) -> Iterator[tuple[int, Instruction]]:
    """Each instruction of a loop, set after the kernel's end, that asks a barrier again; and the branch to it."""
    for at, each in enumerate(instructions):
        if each.opcode.startswith("BRA") and each.predicate and each.target is not None and each.target > at:
            loop = instructions[each.target : each.target + _LONGEST_RETRY]
            end = next((n for n, back in enumerate(loop) if back.target == at + 1 and not back.predicate), 0)
            if any(asks.opcode.startswith("SYNCS.PHASECHK") for asks in loop[:end]):
                yield from ((each.target + n, each) for n in range(end + 1))
