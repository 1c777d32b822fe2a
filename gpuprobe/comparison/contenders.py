"""What sets a slower contender's code and launch apart from a faster one's. These are leads, not proofs."""

from collections.abc import Collection, Iterator
from math import ceil, prod

from gpuprobe.model.code import Code
from gpuprobe.model.document import Device
from gpuprobe.model.profile import Kernel, Launch
from gpuprobe.model.shootout import Contest, Entry
from gpuprobe.roofline.conclusions import Occupancy
from gpuprobe.roofline.occupancy import occupancy
from gpuprobe.units import percent, quantity

_LEAST_GAP = 0.03
_NOTABLE = 1.3
_FULLER = 1.1
_BY_ROWS = ("softmax", "rmsnorm")
_MATRIX_UNITS = ("tcgen05", "wgmma", "MFMA", "mma.sync", "WMMA")  # the fastest first


def occupancy_of(launch: Launch | None, device: Device) -> Occupancy | None:
    return occupancy(Kernel(name="", calls=1, launch=launch), device) if launch else None


def slowdown(entry: Entry, best: Entry) -> float:
    return (entry.time_s or 0) / (best.time_s or 1)


def is_level(entry: Entry, best: Entry) -> bool:
    """Closer than two runs of one kernel can be told apart."""
    return slowdown(entry, best) - 1 < max(_LEAST_GAP, entry.spread or 0, best.spread or 0)


def differences(contest: Contest, entry: Entry, device: Device, settled: Collection[str] = ()) -> list[str]:
    """Code is set beside that of the fastest contender whose code can be read.

    `settled` are the findings and the units of which counters have already spoken.
    """
    best = contest.ranked[0]
    readable = next((each for each in contest.ranked if each.code and each.code.instructions), entry)
    found = []
    if 0 < (best.kernel_count or 0) < (entry.kernel_count or 0):
        found.append(f"It takes {entry.kernel_count} kernels, where {best.contender} takes {best.kernel_count}.")
    if entry.code and entry.code.spill_instructions and "local-memory" not in settled:
        found.append(f"It spills registers: {entry.code.spill_instructions} instructions use local memory.")
    if entry.code and entry.code.serialised:
        found.append("It waits for each wgmma before it issues the next.")
    if entry.code and entry.code.instructions and readable.code and readable is not entry:
        found += _in_code(entry.code, readable.code, readable.contender, contest.roof == "memory.dram")
        found += _in_waiting(entry, readable, device) if contest.is_streaming else ()
        found += () if "issue" in settled else _in_length(entry, readable)
    found += () if "l2" in settled else _in_traffic(contest, entry)
    found += _in_padding(contest, entry)
    found += _in_room(contest, entry)
    if {"small-grid", "tail-wave", "low-occupancy"}.isdisjoint(settled):
        found += _in_launch(contest, entry, best, device)
    return found


def _in_code(ours: Code, theirs: Code, other: str, memory_bound: bool) -> Iterator[str]:
    own, others = ours.features or [], theirs.features or []
    unit, their_unit = (next((name for name in _MATRIX_UNITS if name in used), None) for used in (own, others))
    if not memory_bound and their_unit and (not unit or _MATRIX_UNITS.index(unit) > _MATRIX_UNITS.index(their_unit)):
        yield f"It multiplies with {unit or 'vector instructions'}, and {other} with {their_unit}."
    if "TMA" in others and "TMA" not in own:
        yield f"Its threads issue its loads, where {other} leaves them to TMA."
    if "setmaxnreg" in others and "setmaxnreg" not in own:
        yield f"All of its warps do the same, where {other} has some that only load."
    for verb, widths, their_widths in (
        ("loads", ours.load_bytes, theirs.load_bytes),
        ("stores", ours.store_bytes, theirs.store_bytes),
    ):
        if widths and their_widths and "TMA" not in own and max(widths) < max(their_widths):
            yield f"A thread {verb} at most {max(widths)} bytes at a time, against {max(their_widths)} in {other}."
    waits = [code.mix.get("synchronisation", 0) + code.mix.get("atomic", 0) for code in (ours, theirs)]
    if not their_unit and theirs.mix and waits[0] > max(3, 2 * waits[1]):
        yield f"It has {waits[0]} synchronising and atomic instructions, against {waits[1]} in {other}."
    if 0 < ours.loop_mix.get("global load", 0) < ours.mix.get("global load", 0) and not theirs.loop_mix:
        yield f"It loads in several passes, where {other} issues all of a thread's loads at once."


def _in_waiting(entry: Entry, other: Entry, device: Device) -> Iterator[str]:
    """Loads that a thread makes one after another, where more resident threads do not make up for it."""

    def resident_bytes(each: Entry) -> float:
        held = occupancy_of(each.launch, device)
        return held.theoretical * (each.code.bytes_in_flight or 0) if held and each.code else 0

    if not (entry.code and other.code and (ours := entry.code.bytes_in_flight)):
        return
    loaded, theirs = sum(size * count for size, count in entry.code.load_bytes.items()), other.code.bytes_in_flight
    if 2 * ours <= min(loaded, theirs or 0) and 0 < _NOTABLE * resident_bytes(entry) < resident_bytes(other):
        amounts = f"at most {ours} bytes are in flight, against {theirs} in {other.contender}"
        yield f"A thread waits for some of its loads before it issues the next: {amounts}."


def _in_length(entry: Entry, other: Entry) -> Iterator[str]:
    """Code with no loop runs each instruction at most once in each thread."""

    def issued(each: Entry) -> int:
        code, launch = each.code, each.launch
        if code and code.instructions and not code.loop_mix and launch and launch.grid and launch.block:
            return code.instructions * prod((*launch.grid, *launch.block))
        return 0

    if 0 < _NOTABLE * issued(other) < issued(entry):
        ratio = issued(entry) / issued(other)
        yield f"Over all its threads it has {ratio:.1f} times the instructions of {other.contender}."


def _tile(entry: Entry, clustered: bool = True) -> tuple[int, int] | None:
    """Of a GEMM's output. The blocks of a cluster share their loads, and so count as one tile."""
    setting = {name.lower(): value for name, value in entry.setting.items() if isinstance(value, int) and value > 0}
    if "tile_m" not in setting or "tile_n" not in setting:
        return None
    tall, wide = (setting.get(name, 1) if clustered else 1 for name in ("cluster_m", "cluster_n"))
    return setting["tile_m"] * tall, setting["tile_n"] * wide


def _in_padding(contest: Contest, entry: Entry) -> Iterator[str]:
    """A tile that reaches past the output's edge is worked out whole."""

    def filled(tile: tuple[int, int]) -> float:
        sizes = (contest.sizes["m"], contest.sizes["n"])
        return prod(size / (side * ceil(size / side)) for size, side in zip(sizes, tile, strict=True))

    other = _faster_tiled(contest, entry)
    ours, theirs = _tile(entry, clustered=False), other and _tile(other, clustered=False)
    if other and ours and theirs and _NOTABLE * filled(ours) < filled(theirs):
        shares = f"{percent(filled(ours))} full, against {percent(filled(theirs))} in {other.contender}"
        yield f"Its tiles of {ours[0]} × {ours[1]} are {shares}; it multiplies the padding too."


def _faster_tiled(contest: Contest, entry: Entry) -> Entry | None:
    """The fastest GEMM whose tiles are known, if it is clearly ahead."""
    faster = (each for each in contest.ranked if slowdown(entry, each) > 1 and not is_level(entry, each))
    return next(filter(_tile, faster), None) if contest.sizes.keys() == {"m", "n", "k"} else None


def _in_traffic(contest: Contest, entry: Entry) -> Iterator[str]:
    """Each tile of a GEMM reads all of its rows of both operands."""
    other = _faster_tiled(contest, entry)
    if not (other and (ours := _tile(entry)) and (theirs := _tile(other))):
        return
    m, n, k = (contest.sizes[name] for name in "mnk")
    own, their = (2 * k * (m * ceil(n / tile_n) + n * ceil(m / tile_m)) for tile_m, tile_n in (ours, theirs))
    if own > _NOTABLE * their:
        amounts = f"{quantity(own, 'B')} through L2, against {quantity(their, 'B')} in {other.contender}"
        yield f"Its tiles of {ours[0]} × {ours[1]} read {amounts}."


def _fill(launch: Launch | None, units: int) -> float:
    """The share of the time that multiprocessors have a block, if all blocks take equally long. 0 where unknown."""
    blocks = prod(launch.grid or (0,)) if launch else 0
    return blocks / (units * ceil(blocks / units)) if blocks and units else 0


def _in_room(contest: Contest, entry: Entry) -> Iterator[str]:
    """No element of a row can be written until all of it has been read."""
    launch = entry.launch
    if contest.workload not in _BY_ROWS or contest.file or not (launch and launch.grid and launch.block):
        return
    if launch.registers and entry.kernel_count == 1 and prod(launch.grid) <= (rows := contest.sizes.get("rows", 0)):
        room, row = (
            4 * launch.registers * prod(launch.block) + (launch.shared_bytes or 0),
            contest.size_bytes / 2 / rows,
        )
        if room < row:
            sizes = f"{quantity(room, 'B')}, less than a row's {quantity(row, 'B')}"
            yield f"A block's registers and shared memory hold {sizes}, so it reads its row more than once."


def _in_launch(contest: Contest, entry: Entry, best: Entry, device: Device) -> Iterator[str]:
    """A launch is that of a call's longest kernel, and says little of a call that has others."""
    if entry.launch is None or max(entry.kernel_count or 1, best.kernel_count or 1) > 1:
        return
    blocks, units = prod(entry.launch.grid or (0,)), device.multiprocessors or 0
    if 0 < _NOTABLE * blocks < min(units, prod(best.launch.grid or (0,)) if best.launch else units):
        yield f"Its {blocks} blocks leave some of the {units} multiprocessors idle."
    elif not contest.is_streaming and 0 < _FULLER * (fill := _fill(entry.launch, units)) < _fill(best.launch, units):
        busy = f"which have work {percent(fill)} of the time; those of {best.contender} divide more evenly"
        yield f"Its {blocks} blocks divide unevenly over {units} multiprocessors, {busy}."
    waves = [(held and held.waves) or 0 for held in (occupancy_of(each.launch, device) for each in (entry, best))]
    if not contest.is_streaming and 0 < waves[1] <= 1 and waves[0] > 2:
        yield f"Its blocks come in {waves[0]:.1f} waves, each with its start and end; those of {best.contender} stay."
    ours, theirs = (_resident_bytes(contest, each.launch, device) for each in (entry, best))
    if contest.is_streaming and 0 < _NOTABLE * ours < theirs:
        amounts = f"{quantity(ours, 'B')} of the data, against {quantity(theirs, 'B')} in {best.contender}"
        yield f"The blocks on a multiprocessor cover {amounts}, so fewer loads can be in flight."


def _resident_bytes(contest: Contest, launch: Launch | None, device: Device) -> int:
    """Occupancy alone would mislead: a few threads with many loads each hide latency as well as many with few."""
    held = occupancy_of(launch, device)
    if not (held and launch and launch.grid and prod(launch.grid)):
        return 0
    return int(contest.size_bytes * min(1, held.blocks_per_multiprocessor / prod(launch.grid)))
