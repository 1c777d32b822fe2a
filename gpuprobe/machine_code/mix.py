"""What a listing's instructions do. NVIDIA's opcodes are in capitals and AMD's are not, so one table serves both."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise

from gpuprobe.machine_code.listing import Instruction, Listing

# The first that matches the start of an opcode names its class.
_KINDS = {
    "tensor": r"[HIQBDO]G?MMA|UTC\w*MMA|v_(s?mfma|s?wmma)",
    "local memory": r"(LDL|STL)\b|scratch_",
    "bulk copy": r"UTMA(LDG|STG|REDG)|UBLK(CP|RED)",
    "global load": r"(LDG|LDGSTS|LD|TEX|TLD)\b|(global|buffer|flat)_load",
    "global store": r"(STG|ST)\b|(global|buffer|flat)_store",
    "atomic": r"(ATOM[GS]?|REDG?)\b|(global|buffer|flat)_atomic",
    "shuffle": r"SHFL|VOTE|C?REDUX|MATCH|ds_(b?permute|swizzle)|v_(read(first)?lane|writelane|permlane)",
    "shared memory": r"(LDS|STS)M?\b|ds_",
    "synchronisation": r"BAR|MEMBAR|\w*DEPBAR|SYNCS|WARPGROUP|FENCE|ARRIVES|UCGABAR|s_(barrier|wait)",
    "special function": r"MUFU|v_(exp|log|rcp|rsq|sqrt|sin|cos)_",
    "conversion": r"[FI]2[FI]|FRND|HADD2\.F32|v_cvt",
    "floating point": r"[FHD](ADD|MUL|FMA|MNMX|SET|SEL)|v_(?!cmp)\w*_b?f(16|32|64)",
    "control": r"BR[AX]|BSSY|BSYNC|BREAK|CALL|RET|EXIT|JM[PX]|WARPSYNC|YIELD|s_(c?branch|endpgm|setpc|swappc)",
}
_OTHER = "integer and other"

WGMMA = re.compile(r"[HIQB]GMMA")

# In machine code, and in PTX.
_FEATURES = {
    "wgmma": (WGMMA.pattern, r"\bwgmma\.mma_async"),
    "mma.sync": (r"[HIQBDO]MMA", r"\b(mma\.(sp\S*\.)?sync|wmma\.mma)"),
    "tcgen05": (r"UTC\w*MMA", r"\btcgen05\.mma"),
    "TMA": (r"UTMA(LDG|STG|REDG)|UBLK(CP|RED)", r"\bcp\.(reduce\.)?async\.bulk"),
    "async copy": (r"LDGSTS|global_load_(async_to_)?lds|buffer_load.* lds\b", r"\bcp\.async\.c[ag]"),
    "setmaxnreg": (r"USETMAXREG", r"\bsetmaxnreg\."),  # the mark of warp specialisation
    "MFMA": (r"v_s?mfma", None),
    "WMMA": (r"v_s?wmma", None),
}
NVIDIA_FEATURES = tuple(name for name, (_, ptx) in _FEATURES.items() if ptx)
AMD_FEATURES = ("MFMA", "WMMA", "async copy")

_BITS = re.compile(r"[._][USbui]?(8|16|32|64|96|128|256)(?=\.|$|_hi)")
_AMD_WORDS = re.compile(r"_(?:dwordx(\d)|[us]?(byte|short))")


@cache
def kind_of(opcode: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, opcode)), _OTHER)


def working(listing: Listing) -> list[Instruction]:
    """Without the padding."""
    return [instruction for instruction in listing.instructions if instruction.opcode not in ("NOP", "s_nop")]


def mix_of(listing: Listing) -> dict[str, int]:
    return dict(Counter(kind_of(instruction.opcode) for instruction in working(listing)).most_common())


def main_loop(listing: Listing) -> Listing:
    """The shortest loop that has tensor instructions, else the longest that moves data. A wait is a loop of neither."""
    instructions = listing.instructions
    loops = [
        Listing(instructions[i.loops_to : end + 1]) for end, i in enumerate(instructions) if i.loops_to is not None
    ]
    whole = [loop for loop in loops if not loop.count("EXIT") or loop is loops[0]]
    if multiplying := [loop for loop in whole if "tensor" in mix_of(loop)]:
        return min(multiplying, key=lambda loop: len(loop.instructions))
    moving = [
        loop for loop in listing.loops() if mix_of(loop).keys() & {"global load", "global store", "floating point"}
    ]
    return max(moving, key=lambda loop: len(loop.instructions), default=Listing())


def width_bytes(opcode: str) -> int:
    if words := _AMD_WORDS.search(opcode):
        return 4 * int(words[1]) if words[1] else {"byte": 1, "short": 2}[words[2]]
    return int(bits[1]) // 8 if (bits := _BITS.search(opcode)) else 4


def widths_of(listing: Listing, kind: str) -> dict[int, int]:
    """How many of the loads or stores move each number of bytes for a thread, the widest first."""
    widths = Counter(width_bytes(i.opcode) for i in listing.instructions if kind_of(i.opcode) == kind)
    return dict(sorted(widths.items(), reverse=True))


def bytes_in_flight(listing: Listing) -> int | None:
    """The most that a thread has asked of global memory and not yet waited for, read straight through the code.

    None unless all loads go to registers, each under a scoreboard.
    """
    loads = [each for each in listing.instructions if kind_of(each.opcode) in ("global load", "bulk copy")]
    if not loads or not all(each.encoding and each.fills and re.match(r"LDG?\b", each.opcode) for each in loads):
        return None
    pending, most = list[Instruction](), 0
    for each in listing.instructions:
        pending = [load for load in pending if not load.fills & each.awaits]
        if kind_of(each.opcode) == "global load":
            pending.append(each)
            most = max(most, sum(width_bytes(load.opcode) for load in pending))
    return most


def features_of(listing: Listing) -> list[str]:
    lines = {f"{instruction.opcode} {instruction.operands}" for instruction in listing.instructions}
    return [name for name, (pattern, _) in _FEATURES.items() if any(map(re.compile(pattern).match, lines))]


def is_serialised(listing: Listing) -> bool:
    """ptxas falls back to this where it cannot prove that nothing else touches the accumulators."""
    opcodes = [i.opcode for i in listing.instructions if re.match(rf"{WGMMA.pattern}|WARPGROUP\.DEPBAR", i.opcode)]
    in_flight = any("GMMA" in first and "GMMA" in second for first, second in pairwise(opcodes))
    return sum("GMMA" in opcode for opcode in opcodes) > 2 and not in_flight


def features_of_ptx(ptx: str) -> list[str]:
    return [name for name, (_, pattern) in _FEATURES.items() if pattern and re.search(pattern, ptx)]
