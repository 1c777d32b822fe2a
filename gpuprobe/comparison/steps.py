"""Two profiles by their steady steps, so that start-up and the length of a run count for nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpuprobe.comparison.change import Change
from gpuprobe.comparison.host_pace import hosts_part_s, pace_of
from gpuprobe.comparison.profiles import ALIKE, GPU_DRIFT, JITTER_S, STEPS_CALLS, Pair
from gpuprobe.comparison.samples import Floats, sampled_change, usual
from gpuprobe.model.profile import Kernel, ProfileDocument, Timeline
from gpuprobe.model.statistics import spread
from gpuprobe.roofline.timeline.intervals import Integers
from gpuprobe.roofline.timeline.steady import Step

# How far idle time moves between runs of one program. A host that holds the GPU up runs at the pace of its CPU, which
# differs from process to process by much more than from step to step. A sleep or a steady device does not.
_LEAST_HOST_DRIFT, _MOST_HOST_DRIFT, _DRIFT_OVER_SPREAD = 0.05, 0.4, 10
_MOST_UNSEEN_DRIFT = 1  # where too few launches show the speed of the host
_TRACERS_OWN = ("launch", "dispatch")  # a profiler's cost for each launch lands in these gaps


@dataclass(frozen=True)
class Run:
    """One side's steady steps."""

    document: ProfileDocument
    steps: dict[int, Step]  # by device

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(kernel): position for position, kernel in enumerate(self.document.kernels)}

    @cached_property
    def _launches(self) -> dict[int, tuple[Integers, Floats]]:
        """By kernel: each launch's step and duration."""
        found, launches = {}, (self.document.timeline or Timeline()).launches
        for step in self.steps.values():
            what, duration_ns = (launches[name][step.launch_rows] for name in ("what", "duration_ns"))
            order = np.argsort(what, kind="stable")
            kernels, firsts = np.unique(what[order], return_index=True)
            for kernel, rows in zip(kernels.tolist(), np.split(order, firsts[1:]), strict=True):
                found[kernel] = step.launch_steps[rows], duration_ns[rows] / 1e9
        return found

    def calls(self, kernels: list[Kernel]) -> float:
        """In one step, as is the time."""
        return sum(float(self.steps[k.device].kernel_calls[self._positions[id(k)]]) for k in kernels)

    def time_s(self, kernels: list[Kernel]) -> float:
        return sum(float(self.steps[k.device].kernel_s[self._positions[id(k)]]) for k in kernels)

    def samples(self, kernels: list[Kernel], per_call: bool) -> Floats:
        """One for each step: the kernels' time in it, or that of their mean call."""
        own = [found for kernel in kernels if (found := self._launches.get(self._positions[id(kernel)]))]
        if not own:
            return np.zeros(0)
        steps, durations_s = (np.concatenate(column) for column in zip(*own, strict=True))
        count = min(self.steps[kernel.device].examined for kernel in kernels)
        sums_s, calls = (np.bincount(steps, weights, count)[:count] for weights in (durations_s, None))
        return np.asarray(sums_s[calls > 0] / calls[calls > 0] if per_call else sums_s, float)


@dataclass(frozen=True)
class Steps:
    old: Run
    new: Run
    length: float  # how many of the old steps a new one holds

    @classmethod
    def of(cls, old: Run, new: Run, pairs: list[Pair]) -> Self | None:
        """None unless both runs repeat, and the same part of the program does so in both."""
        if not all(run.steps and all(step.repeats for step in run.steps.values()) for run in (old, new)):
            return None
        calls = [(old.calls(pair.old), new.calls(pair.new)) for pair in pairs]
        left_s = sum(old.time_s(p.old) for p, (_, after) in zip(pairs, calls, strict=True) if p.new and not after)
        came_s = sum(new.time_s(p.new) for p, (before, _) in zip(pairs, calls, strict=True) if p.old and not before)
        if 2 * left_s > old.time_s(old.document.kernels) or 2 * came_s > new.time_s(new.document.kernels):
            return None
        # A step that nobody marked is the shortest pattern. One kernel in every other step doubles it.
        marked = all(step.found_by != "the repeating launches" for run in (old, new) for step in run.steps.values())
        ratios = [after / before for before, after in calls if before and after]
        alike = bool(ratios) and max(ratios) / min(ratios) - 1 < ALIKE / 10
        return cls(old, new, ratios[0] if alike and not marked and abs(ratios[0] - 1) > ALIKE else 1.0)

    def share(self, pair: Pair) -> float:
        """Of its device's kernel time in a step, before or after."""
        device, shares = pair.kernel.device, [0.0]
        for run, kernels in ((self.old, pair.old), (self.new, pair.new)):
            if kernels and (whole_s := float(run.steps[device].kernel_s.sum())):
                shares.append(run.time_s(kernels) / whole_s)
        return max(shares)

    def kernel_change(self, pair: Pair, label: str) -> Change:
        """Of the time of one call; of a step's calls where the work was cut into other calls."""
        before, after = self.old.calls(pair.old), self.new.calls(pair.new) / self.length
        regrouped = pair.reshaped and before > 0 and after > 0 and abs(after / before - 1) > ALIKE
        old, new = self.old.samples(pair.old, not regrouped), self.new.samples(pair.new, not regrouped)
        drift_s = _drift_s(old, before if regrouped else 1)
        if regrouped:
            return sampled_change(label, old, new / self.length, drift_s, STEPS_CALLS)
        return sampled_change(label, old, new, drift_s)

    def total_change(self) -> Change:
        """It catches added calls and new kernels."""
        old, new = (run.samples(run.document.kernels, per_call=False) for run in (self.old, self.new))
        drift_s = _drift_s(old, self.old.calls(self.old.document.kernels) ** 0.5)  # the calls' jitters are independent
        return sampled_change("All kernels", old, new / self.length, drift_s, "in a step")

    def step_changes(self) -> tuple[list[Change], list[str]]:
        """Of each device's whole step, and what of it could not be compared."""
        changes, unexamined = [], dict[str, None]()
        for device, old, new in self._both():
            label = "Step" if len(self.old.steps) == 1 else f"Step of GPU {device}"
            if not (old.step_s and new.step_s):
                unexamined["idle time (kernels were serialised or filtered)"] = None
            elif old.true_time != new.true_time:
                unexamined["idle time (only one run has steps without a profiler)"] = None
            else:
                before, after = np.array(old.durations_s), np.array(new.durations_s) / self.length
                grown_s = 0 if old.true_time else max(0, _short_gaps_s(new) / self.length - _short_gaps_s(old))
                idle_s = min(old.step_s - (old.busy_s or 0), (new.step_s - (new.busy_s or 0)) / self.length)
                old_pace, new_pace = pace_of(self.old.document, old), pace_of(self.new.document, new, self.length)
                if old_pace and new_pace:
                    hosts_s, most = hosts_part_s(old_pace, new_pace), _MOST_HOST_DRIFT
                else:
                    hosts_s, most = 0, _MOST_UNSEEN_DRIFT if old.true_time else _MOST_HOST_DRIFT
                drift_s = float(np.hypot(GPU_DRIFT * (old.busy_s or 0), _host_drift_s(idle_s, most, before, after)))
                note = "" if old.true_time else "under a profiler"
                changes.append(sampled_change(label, before, after, grown_s + hosts_s + drift_s, note))
                if hosts_s > drift_s:
                    unexamined["the host's part of the step (its CPU ran at another speed)"] = None
                if grown_s > GPU_DRIFT * old.step_s:
                    unexamined["longer gaps between launches (a profiler may have made them)"] = None
        return changes, list(unexamined)

    def _both(self) -> Iterator[tuple[int, Step, Step]]:
        return ((at, step, self.new.steps[at]) for at, step in self.old.steps.items() if at in self.new.steps)


def _drift_s(old: Floats, calls: float) -> float:
    return max(GPU_DRIFT * usual(old)[0], JITTER_S * calls) if len(old) else 0


def _host_drift_s(idle_s: float, most: float, *steps_s: Floats) -> float:
    """Of the idle time that both runs have: what only the new one has is a loss."""
    scatter_s = max((spread(side) or 0) * float(np.median(side)) for side in steps_s)
    return min(max(_DRIFT_OVER_SPREAD * scatter_s, _LEAST_HOST_DRIFT * idle_s), most * idle_s)


def _short_gaps_s(step: Step) -> float:
    return sum(wait.idle_s for wait in step.waits if wait.cause in _TRACERS_OWN)
