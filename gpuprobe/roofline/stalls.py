"""What a kernel's stall samples say, in plain words, and the line that a finding is about."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuprobe.model.profile import Kernel, ProfileDocument
from gpuprobe.model.profile.stalls import StalledLine, Stalls

ENOUGH_SAMPLES = 200  # with fewer, a line's share can be off by 7 points or more

_LEAST_GUILTY_SAMPLES, _NEARLY_ALL = 10, 0.9
_REASONS = {
    "long_scoreboard": "waiting for global memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "lg_throttle": "the queue to global memory is full",
    "mio_throttle": "the queue to shared memory and special functions is full",
    "tex_throttle": "the queue to the texture unit is full",
    "math_pipe_throttle": "the arithmetic unit is busy",
    "warpgroup_arrive": "waiting for the tensor cores",
    "gmma": "waiting for the tensor cores",
    "barrier": "waiting for other warps at a barrier",
    "membar": "waiting at a memory fence",
    "drain": "waiting for the last stores to finish",
    "sleeping": "sleeping",
    "wait": "waiting for the instruction before",
    "branch_resolving": "waiting for a branch",
    "no_instructions": "waiting for instructions to be fetched",
    "no_instruction": "waiting for instructions to be fetched",
    "imc_miss": "waiting for constants",
    "dispatch_stall": "waiting to be dispatched",
    "selected": "running",
    "not_selected": "waiting for its turn to issue",
    "misc": "waiting for another reason",
}
# Where the instruction's class says more.
_BY_UNIT = {
    ("long_scoreboard", "local memory"): "waiting for local memory",
    ("long_scoreboard", "atomic"): "waiting for an atomic operation",
    ("long_scoreboard", "shared memory"): "waiting for shared memory",
    ("long_scoreboard", "synchronisation"): "waiting at an asynchronous barrier",
    ("lg_throttle", "local memory"): "the queue to local memory is full",
    ("lg_throttle", "atomic"): "atomic operations are queueing",
    ("drain", "atomic"): "waiting for atomic operations to finish",
    ("short_scoreboard", "shared memory"): "waiting for shared memory",
    ("short_scoreboard", "special function"): "waiting for a special function",
    ("short_scoreboard", "shuffle"): "waiting for a shuffle",
    ("short_scoreboard", "atomic"): "waiting for an atomic operation",
    ("short_scoreboard", "conversion"): "waiting for a conversion",
    ("short_scoreboard", "double precision"): "waiting for double-precision arithmetic",
    ("short_scoreboard", "integer and other"): "waiting for a constant or a special register",
    ("mio_throttle", "shared memory"): "the queue to shared memory is full",
    ("mio_throttle", "special function"): "the special-function unit is busy",
    ("math_pipe_throttle", "double precision"): "the double-precision unit is busy",
    ("math_pipe_throttle", "tensor"): "the tensor cores are busy",
    ("tex_throttle", "double precision"): "the double-precision unit is busy",
    ("wait", "double precision"): "waiting for double-precision arithmetic",
    ("wait", "tensor"): "waiting for the tensor cores",
}
_INSTRUCTIONS = {
    "global load": "load",
    "global store": "store",
    "local memory": "local access",
    "shared memory": "shared access",
    "atomic": "atomic",
    "synchronisation": "barrier",
    "bulk copy": "copy",
    "special function": "special function",
    "shuffle": "shuffle",
    "tensor": "matrix product",
}
_MISSING = {
    "lines": "Its code has no source lines. Compile with -lineinfo; for Triton, unset TRITON_DISABLE_LINE_INFO.",
    "code": "Its machine code was not kept. If it is yours, compile it with -lineinfo.",
    "disassembler": "Its machine code could not be read. Run `pip install -U nvidia-cuda-nvdisasm`.",
    "view": "This source page has no lines. Export it with --print-source cuda,sass.",
    "minor": "It has too little of the GPU's time for its lines to be looked up. Choose it with --kernel.",
}


@dataclass(frozen=True)
class GuiltyLine:
    file: str
    line: int
    share: float  # of the kernel's samples
    stall: str


def plain(reason: str, unit: str = "") -> str:
    return _BY_UNIT.get((reason, unit)) or _REASONS.get(reason) or reason.replace("_", " ")


def stall_of(line: StalledLine | Stalls) -> str:
    """The commonest reason. Empty without samples."""
    unit = line.unit if isinstance(line, StalledLine) else ""
    return plain(max(line.reasons, key=line.reasons.__getitem__), unit) if line.reasons else ""


def waits_for(line: StalledLine) -> str:
    """The load, barrier or call, such as `the load LDG.E, at line 14`: that is where the warp stood."""
    if line.call:
        return f"the call of {line.call}"
    if line.unit not in _INSTRUCTIONS:
        return ""
    return f"the {_INSTRUCTIONS[line.unit]} {line.instruction}" + (
        f", seen at line {line.shown_at}" if line.shown_at else ""
    )


def _behind_an_atomic(stalls: Stalls) -> str:
    """Nothing waits for an atomic whose result is unused, so its cost shows only in the loads that queue behind it."""
    line = next((line for line in stalls.lines if line.line and "one-address" in line.faults), None)
    if not line or stalls.reasons.get("long_scoreboard", 0) < _NEARLY_ALL * stalls.samples:
        return ""
    return f"All blocks aim the atomic at line {line.line} at one address, and the loads may be queueing behind it."


def caveat(stalls: Stalls) -> str:
    """What a reader must know before trusting the lines. Empty where there is nothing."""
    few = f"Only {stalls.samples:,} samples fell in it, too few to rank its lines." * (stalls.samples < ENOUGH_SAMPLES)
    return " ".join(filter(None, (few, _MISSING.get(stalls.missing or ""), _behind_an_atomic(stalls))))


def absence(document: ProfileDocument, kernel: Kernel) -> str:
    """Why a kernel has no stalls."""
    if document.devices[kernel.device].vendor == "amd":
        return "Stalls by line are not collected on AMD GPUs."
    if any(other.stalls for other in document.kernels):
        return "No sample of stalls fell in this kernel."
    if document.collector == "ncu":
        return "It has no stalls by line. Import a report of `ncu --set full`, or its source page beside the raw one."
    return "Stalls by line were not sampled. `gpuprobe profile` does that where it may read the GPU's counters."


def line_of(kernel: Kernel, fault: str) -> GuiltyLine | None:
    """`fault` is a finding's id; `below-roof` gives the most sampled line. None where the samples cannot tell."""
    stalls = kernel.stalls
    if not stalls or stalls.samples < ENOUGH_SAMPLES:
        return None

    def weight(line: StalledLine) -> int:
        return line.samples if fault == "below-roof" else line.faults.get(fault, 0)

    line = max(stalls.lines, key=weight, default=None)
    if not line or line.file is None or line.line is None or weight(line) < _LEAST_GUILTY_SAMPLES:
        return None
    return GuiltyLine(line.file, line.line, min(1, line.samples / stalls.samples), stall_of(line))


def sampled_functions(document: ProfileDocument) -> Iterator[tuple[Kernel, Stalls]]:
    """Each function once, with its heaviest kind of launch; the heaviest first."""
    seen = set()
    for kernel in sorted(document.kernels, key=lambda kernel: -(kernel.time_s or 0)):
        if kernel.stalls and (key := (kernel.device, kernel.name, kernel.stalls.function)) not in seen:
            seen.add(key)
            yield kernel, kernel.stalls


def whole_stalls(document: ProfileDocument, kernel: Kernel) -> Stalls | None:
    """With the code and the source, which only one of a function's kinds holds."""
    own = kernel.stalls
    others = (each.stalls for each in document.kernels if (each.device, each.name) == (kernel.device, kernel.name))
    return own and next((each for each in others if each and each.function == own.function and each.code), own)
