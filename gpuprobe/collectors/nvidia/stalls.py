"""The bursts of PC sampling that native/tracer/counters/stalls.c wrote, as each kernel's stalls by line."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpuprobe.collectors.nvidia.events import Recording
from gpuprobe.collectors.timeline import Trace, bare_uuid
from gpuprobe.errors import GpuprobeError
from gpuprobe.machine_code import sass
from gpuprobe.machine_code.listing import Listing
from gpuprobe.machine_code.resources import DAMAGE
from gpuprobe.machine_code.stalls.attribution import attribute, totals_of
from gpuprobe.model.document import Notice
from gpuprobe.model.profile import Kernel
from gpuprobe.model.profile.stalls import Stalls
from gpuprobe.readers.kernel_sources import attach_stalls
from gpuprobe.readers.kinds import groups, number_rows
from gpuprobe.units import percent

_ROW = np.dtype([(name, "<u4") for name in ("function", "offset", "reason", "samples")])
_NEARLY_ALL, _MOST_UNPLACED = 0.9, 0.05
_MOST_NUMBERED = 255  # the tracer numbers the variants whose cubins it has not seen
# Disassembling takes half a second a cubin, so only so many are read, and only for kernels with this share of the time.
_MOST_WITH_LINES, _LEAST_WITH_LINES = 24, 0.002
_MOST_WITHOUT_LINES, _LEAST_WITHOUT_LINES = 6, 0.03


@dataclass
class _Function:
    symbol: str
    checksum: str  # CUPTI's, of its cubin
    cubins: dict[int, Path]  # those that have this checksum, by their kernels' `variant`
    samples: Counter[tuple[int, str]] = field(default_factory=Counter)
    kernels: list[Kernel] = field(default_factory=list)
    variant: int = 0  # of the cubin that ran; 0 where none was kept

    @property
    def time_s(self) -> float:
        return _time_s(self.kernels)


def _time_s(kernels: list[Kernel]) -> float:
    return sum(kernel.time_s or 0 for kernel in kernels)


def _holds(cubin: Path, symbol: str) -> bool:
    return f".text.{symbol}\0".encode() in cubin.read_bytes()


def _functions(recording: Recording) -> dict[tuple[str, str], list[_Function]]:
    """By the GPU's UUID and the symbol. A burst counts only once its last note is there."""
    notes, stem = recording.notes, recording.path.stem
    reasons = {int(number): name for number, name in map(str.split, notes["stall_reason"])}
    named = {(burst, int(number)): rest for burst, number, *rest in (n.split(" ", 3) for n in notes["stall_function"])}
    cubins: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in recording.path.parent.glob(f"{stem}.*.*.cubin"):
        _, checksum, variant = path.stem.split(".")
        cubins[checksum][int(variant)] = path
    found: dict[tuple[str, str], dict[str, _Function]] = defaultdict(dict)
    for burst, device, _ in map(str.split, notes["stall_burst"]):
        rows = np.fromfile(recording.path.with_name(f"{stem}.{burst}.stalls"), _ROW)
        for own in (rows[group] for group in groups(rows["function"])):
            checksum, symbol = named[burst, int(own["function"][0])]
            twins = cubins[checksum]
            own_cubins = {v: path for v, path in twins.items() if len(twins) == 1 or _holds(path, symbol)}
            new = _Function(symbol, checksum, own_cubins)
            samples = found[recording.uuids.get(int(device), ""), symbol].setdefault(checksum, new).samples
            for _, offset, reason, count in own.tolist():
                samples[offset, reasons.get(reason, "misc")] += count
    return {key: list(by_cubin.values()) for key, by_cubin in found.items()}


def _claim(functions: list[_Function], builds: dict[int, list[Kernel]]) -> Iterator[_Function]:
    """`builds` are the kinds of one name, by variant. Samples that could be another build's go to none."""
    for function in functions:
        own = {variant: kernels for variant, kernels in builds.items() if variant in function.cubins}
        if not own and len(functions) == 1:
            own = {v: kernels for v, kernels in builds.items() if v <= _MOST_NUMBERED or not function.cubins}
        variant = max(own, key=lambda variant: _time_s(own[variant]), default=None)
        if variant is not None and _time_s(own[variant]) >= _NEARLY_ALL * sum(map(_time_s, own.values())):
            function.kernels = own[variant]
            function.variant = variant if variant in function.cubins else min(function.cubins, default=0)
            yield function


def _launched(trace: Trace, recordings: Sequence[Recording]) -> Iterator[_Function]:
    launches, document = trace.launches, trace.document
    builds: dict[tuple[int, str, str], dict[int, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for rows in groups(number_rows(launches["kind"], launches["process"])):
        launch, kernel = launches[rows[0]], document.kernels[launches["kind"][rows[0]]]
        key = int(launch["process"]), bare_uuid(document.devices[kernel.device].uuid), trace.symbols[launch["name"]]
        builds[key][int(launches["variant"][rows].max())].append(kernel)
    for process, recording in enumerate(recordings):
        for (uuid, symbol), functions in _functions(recording).items():
            yield from _claim(functions, builds[process, uuid, symbol])


def _worth_reading(functions: list[_Function]) -> dict[int, list[_Function]]:
    """By cubin. Shares are of the device's own time."""
    device_s, cubins = defaultdict[int, float](float), defaultdict[int, list[_Function]](list)
    for function in functions:
        device_s[function.kernels[0].device] += function.time_s
    kept = {each.variant: each.cubins[each.variant] for each in functions if each.variant}
    has_lines = {variant: b".debug_line\0" in path.read_bytes() for variant, path in kept.items()}
    for function in sorted((each for each in functions if each.variant in kept), key=lambda each: -each.time_s):
        lined = has_lines[function.variant]
        most, least = (_MOST_WITH_LINES, _LEAST_WITH_LINES) if lined else (_MOST_WITHOUT_LINES, _LEAST_WITHOUT_LINES)
        has_room = function.variant in cubins or sum(has_lines[other] == lined for other in cubins) < most
        if has_room and function.time_s >= least * device_s[function.kernels[0].device]:
            cubins[function.variant].append(function)
    return cubins


def _listings(functions: list[_Function]) -> dict[str, Listing]:
    try:
        return sass.disassemble(
            functions[0].cubins[functions[0].variant].read_bytes(), {function.symbol for function in functions}
        )
    except (GpuprobeError, *DAMAGE):
        return {}


def _stalls(function: _Function, listings: dict[str, Listing] | None) -> Stalls:
    if listings and (listing := listings.get(function.symbol)):
        heaviest = max(function.kernels, key=lambda kernel: kernel.time_s or 0)
        stalls = attribute(listing.instructions, function.samples, heaviest.launch.block)
    else:
        stalls = totals_of(function.samples)
        stalls.missing = "code" if not function.variant else "minor" if listings is None else "disassembler"
    stalls.function = function.checksum
    return stalls


def _notices(recordings: Sequence[Recording]) -> Iterator[Notice]:
    if errors := [note.partition(" ")[2] for recording in recordings for note in recording.notes["stall_error"]]:
        some = any(recording.notes["stall_function"] for recording in recordings)
        yield Notice(
            id="no-stalls", text=f"Stalls by line were {'only partly' if some else 'not'} sampled. {errors[0]}."
        )
    elif any(note.endswith(" 0") for recording in recordings for note in recording.notes["stall_burst"]):
        yield Notice(id="no-stalls", text="Stalls by line were only partly sampled: the GPU's buffer overflowed.")
    counts = [note.split() for recording in recordings for note in recording.notes["stall_samples"]]
    samples, unplaced = (sum(int(pair[column]) for pair in counts) for column in (0, 1))
    if unplaced > _MOST_UNPLACED * samples:
        text = f"CUPTI could not tell which kernel {percent(unplaced / samples)} of the samples of stalls fell in."
        remedy = (
            "It must meet a kernel during start-up, and from version 13.1 on outside a graph. "
            "gpuprobe.measure(f, counters=True) samples any one call."
        )
        yield Notice(id="no-stalls", text=text, remedy=remedy)


def add_stalls(trace: Trace, recordings: Sequence[Recording], *, source: bool = True) -> None:
    """`recordings` are those that `trace` was built from. `source` keeps the text of the kernels' lines."""
    trace.document.notices += _notices(recordings)
    files = [path for each in recordings for path in each.path.parent.glob(f"{each.path.stem}.*.stalls")]
    if not files:
        return
    functions = list(_launched(trace, recordings))
    cubins = _worth_reading(functions)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        listings = dict(zip(cubins, pool.map(_listings, cubins.values()), strict=True))
    read = {id(function) for chosen in cubins.values() for function in chosen}
    found = [(each.kernels, _stalls(each, listings[each.variant] if id(each) in read else None)) for each in functions]
    attach_stalls(found, Path.cwd(), max(path.stat().st_mtime_ns for path in files) if source else None)
