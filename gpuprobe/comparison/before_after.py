"""Two profiles, before and after a change: what became of each kernel, and what the gate decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpuprobe.comparison.change import Change
from gpuprobe.comparison.gate import Gate, threshold_of
from gpuprobe.comparison.places import PlaceChange, joined_by_place, place_changes, renames_by_place
from gpuprobe.comparison.profiles import Pair, calls, find_kernel, length_ratio, match_kernels, total_change, total_s
from gpuprobe.comparison.steps import Run, Steps
from gpuprobe.model.profile import Kernel, ProfileDocument
from gpuprobe.phrases import some_of
from gpuprobe.roofline.conclusions import Analysis, KernelAnalysis
from gpuprobe.roofline.names import short_names, shortened

LEAST_SHARE = 0.01  # of the kernels' time, for a kernel to be gated by itself
# A program may have several loops, of which the step is one. A kernel outside it is gated if it weighs this much.
_OUTSIDE_SHARE, _OUTSIDE_CALLS = 0.05, 3
_SMALL, OUTSIDE, _WAITS = "too small to gate", "outside the step", "waits for other GPUs"
# A kernel moves by up to 6% between unchanged runs. A change like that counts only if the step feels it.
_WANDERS, _FELT = 0.07, 0.005
_SLIGHT = "too slight to gate"


@dataclass(frozen=True)
class Side:
    label: str
    document: ProfileDocument
    analysis: Analysis

    @cached_property
    def _analysed(self) -> dict[int, KernelAnalysis]:
        return {id(kernel.kernel): kernel for kernel in self.analysis.kernels}

    @property
    def run(self) -> Run:
        return Run(self.document, {step.device: step for step in self.analysis.steps})

    def heaviest(self, kernels: list[Kernel]) -> KernelAnalysis | None:
        return self._analysed[id(max(kernels, key=lambda kernel: kernel.time_s or 0))] if kernels else None


@dataclass(frozen=True)
class Entry:
    pair: Pair
    old: KernelAnalysis | None
    new: KernelAnalysis | None
    shown: KernelAnalysis
    change: Change
    ungated: str = ""  # why the gate leaves it to the sums


@dataclass(frozen=True)
class BeforeAfter:
    old: Side
    new: Side
    entries: list[Entry]  # heaviest first
    sums: list[Change]  # each device's step, where it could be compared; then all kernels together
    gate: Gate
    by_step: bool  # else the whole runs were compared
    length: float  # how much longer the new run, or its step, was taken to be
    places: list[PlaceChange]


def before_after(
    old: Side,
    new: Side,
    renames: Sequence[tuple[str, str]] = (),
    fail_on: float | None = None,
    least_share: float | None = None,
) -> BeforeAfter:
    """`renames` pairs kernels by names as a user writes them."""
    shorts = [short_names(kernel.name for kernel in side.document.kernels) for side in (old, new)]
    full = {find_kernel(shorts[0], a, "old"): find_kernel(shorts[1], b, "new") for a, b in renames}
    both = (old.document, old.analysis), (new.document, new.analysis)
    full |= renames_by_place(*both, full)
    pairs = joined_by_place(*both, match_kernels(old.document, new.document, full))
    steps = Steps.of(old.run, new.run, pairs)
    entries = list(_entries(old, new, pairs, steps, least_share, threshold_of(fail_on)))
    if steps:
        sums, unexamined = steps.step_changes()
        sums.append(steps.total_change())
    else:
        sums, unexamined = [total_change(pairs)], ["idle time (the two runs have no repeating step in common)"]
    for why in (OUTSIDE, _WAITS, _SLIGHT):
        if names := list(dict.fromkeys(entry.shown.short_name for entry in entries if entry.ungated == why)):
            unexamined.append(f"{some_of([shortened(name, 40) for name in names])} ({why})")
    changes = [*sums, *(entry.change for entry in entries if not entry.ungated)]
    gate = Gate(changes, fail_on, list(_faults(old, new)), unexamined).checked()
    length = steps.length if steps else length_ratio(pairs)
    return BeforeAfter(old, new, entries, sums, gate, steps is not None, length, place_changes(*both))


def _is_slight(change: Change, share: float, threshold: float) -> bool:
    size = abs(change.loss or 0)
    return change.outcome(threshold) in ("worse", "better") and size < _WANDERS and size * share < _FELT


def _entries(
    old: Side, new: Side, pairs: list[Pair], steps: Steps | None, given_share: float | None, threshold: float
) -> Iterator[Entry]:
    """A share that the user gave decides alone which kernels of the step are gated."""
    least_share = LEAST_SHARE if given_share is None else given_share
    length, wholes_s = length_ratio(pairs), [total_s(side.document.kernels) or 1 for side in (old, new)]
    for pair in pairs:
        before, after = old.heaviest(pair.old), new.heaviest(pair.new)
        if (shown := after or before) is None:
            continue
        share = max(total_s(pair.old) / wholes_s[0], total_s(pair.new) / wholes_s[1])
        if steps and (in_step := steps.share(pair)):
            change, ungated = steps.kernel_change(pair, shown.short_name), _SMALL if in_step < least_share else ""
            if not ungated and given_share is None and _is_slight(change, in_step, threshold):
                ungated = _SLIGHT
        else:
            change, ungated = pair.change(shown.short_name, length), _SMALL if share < least_share else ""
            if steps and (share < _OUTSIDE_SHARE or min(calls(pair.old), calls(pair.new)) < _OUTSIDE_CALLS):
                ungated = OUTSIDE
        yield Entry(pair, before, after, shown, change, _WAITS if shown.communication and steps else ungated)


def _faults(old: Side, new: Side) -> Iterator[str]:
    for name, side in (("new", new), ("old", old)):
        if not side.document.complete:
            yield f"the {name} run did not finish"
    before, after = (len({kernel.device for kernel in side.document.kernels}) for side in (old, new))
    if after < before:
        yield f"kernels ran on {after} of the old run's {before} GPU{'s' * (before > 1)}"
