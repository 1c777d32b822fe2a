"""Two profiles, kernel by kernel."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from gpuprobe.comparison.change import Change, Noise, Reading, physical
from gpuprobe.comparison.samples import reach
from gpuprobe.errors import InputError
from gpuprobe.model.profile import Kernel, ProfileDocument

_Key = TypeVar("_Key", bound=Hashable)

ALIKE = 0.1  # of two ratios of calls
ALL_CALLS, STEPS_CALLS = "over all calls", "over a step's calls"  # the notes of changes that are not one call's
GPU_DRIFT = 0.01  # how far a kernel's time moves between runs of one program
JITTER_S = 1e-7  # a short kernel's duration moves this much between runs, however steady it is within one
_SIGMA_OF_SPREAD = 0.74  # of a normal distribution

Match = Literal["same", "launch changed", "renamed", "new", "vanished"]


@dataclass(frozen=True)
class Pair:
    """Launches of one kernel before and after. A side holds several where they could not be paired one to one."""

    old: list[Kernel]
    new: list[Kernel]

    @property
    def kernel(self) -> Kernel:
        return max(self.new or self.old, key=lambda kernel: kernel.time_s or 0)

    @property
    def match(self) -> Match:
        if not self.old or not self.new:
            return "new" if self.new else "vanished"
        if {k.name for k in self.old} != {k.name for k in self.new}:
            return "renamed"
        return "same" if set(map(_shape, self.old)) == set(map(_shape, self.new)) else "launch changed"

    @property
    def weight_s(self) -> float:
        return max(total_s(self.old), total_s(self.new))

    @property
    def reshaped(self) -> bool:
        return self.match in ("launch changed", "renamed")

    def change(self, label: str, length_ratio: float = 1) -> Change:
        """Of the time of one call; of all calls where the work is cut into other calls, as by batching."""
        if self.reshaped and abs(calls(self.new) / calls(self.old) / length_ratio - 1) > ALIKE:
            return _change(label, self.old, self.new, total_s(self.old), total_s(self.new) / length_ratio, ALL_CALLS)
        old, new = ([k for k in side if physical((k.time_s or 0) / k.calls)] for side in (self.old, self.new))
        note = "no time recorded" if self.old and self.new and not new else ""
        before_s, after_s = (total_s(side) / (calls(side) or 1) for side in (old, new))
        return _change(label, old, new, before_s, after_s, note)


def total_s(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.time_s or 0 for kernel in kernels)


def calls(kernels: Iterable[Kernel]) -> int:
    return sum(kernel.calls for kernel in kernels)


def _change(label: str, old: list[Kernel], new: list[Kernel], before_s: float, after_s: float, note: str) -> Change:
    """The noise comes from the spreads of the calls. Without any, only their jitter is known."""
    before, after = (Reading(time_s) if physical(time_s) else None for time_s in (before_s, after_s))
    if before is None or after is None:
        return Change(label, "s", False, before, after, note)
    count = min(calls(old), calls(new))
    chance = reach(math.hypot(_error(old), _error(new) * after_s / before_s), 2 * count - 2)
    drift = math.hypot(*(JITTER_S * kernel.calls for kernel in old)) / total_s(old)
    known = drift > GPU_DRIFT or any(kernel.spread is not None for kernel in (*old, *new))
    return Change(
        label, "s", False, before, after, note, Noise(chance, max(drift, GPU_DRIFT), count) if known else None
    )


def _error(kernels: list[Kernel]) -> float:
    """The standard error of their summed time, as a share of it."""
    errors_s = ((k.spread or 0) * (k.time_s or 0) / math.sqrt(k.timed_calls or k.calls) for k in kernels)
    return _SIGMA_OF_SPREAD * math.hypot(*errors_s) / total_s(kernels)


def match_kernels(old: ProfileDocument, new: ProfileDocument, renames: Mapping[str, str]) -> list[Pair]:
    """Heaviest first. `renames` takes full names in `old` to full names in `new`."""
    before = _grouped(old.kernels, lambda kernel: (kernel.device, renames.get(kernel.name, kernel.name)))
    after = _grouped(new.kernels, lambda kernel: (kernel.device, kernel.name))
    pairs = [pair for key in before | after for pair in _match_launches(before.get(key, []), after.get(key, []))]
    return sorted(pairs, key=lambda pair: -pair.weight_s)


def _grouped(kernels: list[Kernel], key: Callable[[Kernel], _Key]) -> dict[_Key, list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return dict(groups)


def _shape(kernel: Kernel) -> Hashable:
    return kernel.launch.grid, kernel.launch.block


def _match_launches(old: list[Kernel], new: list[Kernel]) -> Iterator[Pair]:
    """Equal shapes pair up first. What is left on both sides is taken to be the same work in another shape."""
    before, after = _grouped(old, _shape), _grouped(new, _shape)
    for shape in before:
        if shape in after:
            yield from _match_variants(before[shape], after[shape])
    gone = [kernel for kernel in old if _shape(kernel) not in after]
    come = [kernel for kernel in new if _shape(kernel) not in before]
    if gone and come:
        yield Pair(gone, come)
    else:
        yield from (Pair([kernel], []) for kernel in gone)
        yield from (Pair([], [kernel]) for kernel in come)


def _match_variants(old: list[Kernel], new: list[Kernel]) -> Iterator[Pair]:
    """Launches of one shape may be split by duration, and differently in each run. Then only their sum compares."""

    def order(kernel: Kernel) -> float:
        return (kernel.time_s or 0) / max(kernel.calls, 1)

    ranked = list(zip(sorted(old, key=order), sorted(new, key=order), strict=False))
    if len(old) == len(new) and all(a.calls * calls(new) == b.calls * calls(old) for a, b in ranked):
        yield from (Pair([a], [b]) for a, b in ranked)
    else:
        yield Pair(old, new)


def _start_up(pairs: list[Pair]) -> list[bool]:
    """Those that ran equally often in both runs, and less often than any kernel whose calls changed."""
    counts = [(calls(pair.old), calls(pair.new)) for pair in pairs]
    fewest = min((min(count) for count in counts if count[0] != count[1] and all(count)), default=0)
    return [before == after < fewest for before, after in counts]


def length_ratio(pairs: list[Pair]) -> float:
    """How much longer the new run was, as with 40 steps against 20. It is 1 unless most calls grew alike."""
    matched = [pair for pair, once in zip(pairs, _start_up(pairs), strict=True) if pair.match == "same" and not once]
    ratios = sorted(calls(pair.new) / calls(pair.old) for pair in matched)
    if not ratios:
        return 1.0
    middle = ratios[len(ratios) // 2]
    alike = sum(abs(ratio / middle - 1) < ALIKE for ratio in ratios)
    return middle if alike > 0.75 * len(ratios) else 1.0


def total_change(pairs: list[Pair]) -> Change:
    """All kernels' time for the old run's amount of work. It catches added calls and new kernels."""
    length = length_ratio(pairs)
    repeated = [pair for pair, once in zip(pairs, _start_up(pairs), strict=True) if length == 1 or not once]
    old, new = ([kernel for pair in repeated for kernel in getattr(pair, side)] for side in ("old", "new"))
    return _change("All kernels", old, new, total_s(old), total_s(new) / length, ALL_CALLS)


def find_kernel(short_names: Mapping[str, str], text: str, side: str) -> str:
    """The full name that a user means by a full name, a short name or a part of one."""
    found = (
        [name for name in short_names if name == text]
        or [name for name, short in short_names.items() if short == text]
        or [name for name in short_names if text in name]
    )
    if len(found) == 1:
        return found[0]
    listed = ", ".join(short_names[name] for name in (found or list(short_names))[:8])
    if found:
        raise InputError(
            f"{text!r} fits {len(found)} kernels of the {side} profile: {listed}.", "Give more of the name."
        )
    raise InputError(f"The {side} profile has no kernel named {text!r}.", f"Its kernels include: {listed}.")
