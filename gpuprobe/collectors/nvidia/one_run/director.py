"""Which instrument is on in which step of one process.

The order puts first what a short program must not miss: twenty steps reach the end of the passes. Every phase's start
follows from the order of the launches alone, so that ranks take it at the same step.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from gpuprobe.collectors.nvidia.access import claim_counters, counter_trouble
from gpuprobe.collectors.nvidia.events import Event, read_recording
from gpuprobe.collectors.nvidia.one_run.beat import Beat
from gpuprobe.collectors.nvidia.one_run.course import Course, Loop, Orders, Stretch
from gpuprobe.collectors.nvidia.one_run.link import Ended, Link
from gpuprobe.collectors.nvidia.one_run.targets import choose_targets, steps_differ
from gpuprobe.collectors.nvidia.one_run.turns import Changed, Turns
from gpuprobe.collectors.timeline import bare_uuid
from gpuprobe.counters.nvidia.sampling import sampled
from gpuprobe.model.document import Device
from gpuprobe.model.profile.timeline import SAMPLED, TRACED

Progress = Callable[[int, int], None]

_FIRST_QUIET = 2  # steps
_FIRST_STEP_OF_A_JOB = 5  # by which ranks that launch different kernels have all found their loops
_PASSES_IN_A_JOB = 12
_SECOND_QUIET = 12  # in which a loader uses up the batches that it made while the instruments held the program
_TRACED = 10
_SAMPLED_AGAIN = 6  # where one step does not stand for the others
_GAP_NS = 2000  # between queued kernels
_LEAST_SPAN_S = 500e-6  # of steps timed together; an event takes some microseconds
_FINEST_NS, _MOST_SAMPLES, _SAMPLING_MARGIN_NS = 2000, 10_000, 4_000_000  # a sample takes 50 µs to read


class Director:
    def __init__(self, link: Link, folder: Path, orders: Orders, progress: Progress) -> None:
        self._link, self._orders, self._progress = link, orders, progress
        self._notes, self._course = folder / f"{link.stem}.notes", Course(records_all=orders.records_all)
        self.state: Literal["searching", "measuring", "done"] = "searching"

    def run(self) -> None:
        """Whatever goes wrong here, the program goes on as soon as the line is closed."""
        try:
            with suppress(Ended):
                self._turns = Turns(self._link, self._notes, self._orders, self._course)
                try:
                    self._direct()
                finally:
                    self._turns.mark_steps()
        except Exception as error:
            self._course.failure = f"{type(error).__name__}: {error}"
        self._course.save(self._notes)
        self.state = "searching"

    def _direct(self) -> None:
        turns = self._turns
        self._link.do("patience", round(1e9 * self._orders.patience_s))
        loop = self._new_loop(turns.search())
        self._link.do("unplan")
        while True:
            try:
                self.state = "measuring"
                if not loop.over:
                    self._measure(loop)
                self._clock(loop)
                self._course.save(self._notes)
                self.state = "done"
                turns.rest()
            except Changed as changed:
                loop = self._change(loop, changed.beat)

    def _new_loop(self, beat: Beat) -> Loop:
        at, stretch = self._turns.at, self._turns.stretch
        loop = Loop(beat=beat, device=at.device, clocked=[(at.step, None)])
        self._course.loops.append(loop)
        if stretch:
            stretch.marks = [mark for mark in beat.marks if mark >= stretch.first]
            self._course.stretches = [each for each in self._course.stretches if each is not stretch]
            loop.stretches.append(stretch)
        return loop

    def _change(self, old: Loop, beat: Beat | None) -> Loop:
        turns = self._turns
        self._link.do("end")
        self._link.do("clock", 0)
        old.clocked[-1] = (old.clocked[-1][0], turns.at.step)
        if beat:
            turns.record(None)
            turns.follow(beat)
        else:
            self.state = "searching"
            self._course.stretches.append(Stretch(first=turns.at.launch))
            turns.record(self._course.stretches[-1])
            beat = turns.search()
        for loop in self._course.loops:
            if loop.over and loop.beat.calls == beat.calls:
                turns.record(None)
                loop.clocked.append((turns.at.step + 1, None))
                return loop
        return self._new_loop(beat)

    def _record(self, loop: Loop, phase: str) -> Stretch:
        launch = self._turns.at.launch
        loop.stretches.append(Stretch(phase=phase, first=launch, marks=[launch]))
        self._turns.record(loop.stretches[-1])
        return loop.stretches[-1]

    def _measure(self, loop: Loop) -> None:
        turns, link = self._turns, self._link
        if not loop.stretches:
            turns.wait(1)
            self._record(loop, TRACED)
            turns.wait(1)
        if turns.in_job:
            turns.wait(_FIRST_STEP_OF_A_JOB - (int(turns.ledger.calls[loop.beat.anchor]) - 1) // loop.beat.every)
        uuid = read_recording(self._notes).uuids.get(loop.device, "")
        device = next((each for each in self._orders.devices if bare_uuid(each.uuid) == uuid), None)
        counts = self._orders.samples or self._orders.passes
        with claim_counters(uuid) if counts else nullcontext(True) as mine:
            loop.counters_taken = not mine
            device, step_ns = device if mine and link.spent_s < self._orders.budget_s else None, self._step_ns(loop)
            turns.record(None)
            self._quiet(_FIRST_QUIET)
            self._stalls(device, step_ns)
            was_sampled = self._sample(loop, device, step_ns, 1)
            self._count(loop, device)
            self._quiet(_SECOND_QUIET)
            self._record(loop, TRACED)
            turns.wait(_TRACED)
            if (
                was_sampled
                and link.do("flush")
                and steps_differ(read_recording(self._notes), self._course, self._orders)
            ):
                self._sample(loop, device, self._step_ns(loop), _SAMPLED_AGAIN)
            turns.record(None)
        loop.over = True

    def _quiet(self, steps: int) -> None:
        self._link.do("clock", 1)
        self._turns.wait(steps, quiet=True)
        self._link.do("clock", 0)

    def _sample(self, loop: Loop, device: Device | None, step_ns: int, steps: int) -> bool:
        """`device` is None where the counters are not this process's to read."""
        stretch = self._record(loop, SAMPLED)
        if device and self._orders.samples and (metrics := sampled(device.architecture)):
            span_ns = (steps + 0.5) * step_ns + _SAMPLING_MARGIN_NS
            interval_ns = max(_FINEST_NS, round(span_ns / _MOST_SAMPLES))
            started = self._link.do("sample", interval_ns, math.ceil(span_ns / interval_ns), *metrics.values())
            stretch.interval_ns = interval_ns if started else 0
        self._course.save(self._notes)
        for _ in range(steps):
            self._turns.wait_for_whole_step()
        self._link.do("end")
        self._turns.record(None)
        return stretch.interval_ns > 0

    def _stalls(self, device: Device | None, step_ns: int) -> None:
        """Comes first: CUPTI cannot place samples in a module that its other instruments have met before."""
        link = self._link
        if (device and self._orders.samples and link.do("stalls", step_ns)) or self._turns.in_job:
            self._turns.wait(1, when_late=lambda: link.do("end"))
            link.do("end")

    def _count(self, loop: Loop, device: Device | None) -> None:
        trouble = counter_trouble([read_recording(self._notes)])
        working = device is not None and (trouble is None or trouble.id == "counters-failed")
        passes = self._passes(loop) if working and self._orders.passes else 0
        loop.counters_tried = True
        self._course.save(self._notes)
        if self._turns.in_job:
            self._turns.wait(_PASSES_IN_A_JOB - passes)

    def _step_ns(self, loop: Loop) -> int:
        """The longer of the last two recorded steps, without our pauses. It only sizes the bursts of sampling."""
        self._link.do("flush")
        self._turns.mark_steps()
        events, stretch = read_recording(self._notes).events(), loop.stretches[-1]
        calls, kernels, pauses = (events[events["kind"] == kind] for kind in (Event.CALL, Event.KERNEL, Event.PAUSE))
        longest_ns = 0
        for first, end in pairwise(stretch.marks[-3:]):
            own = calls[(calls["key"] != 0) & (calls["number"] >= first) & (calls["number"] <= end)]
            ran = kernels[np.isin(kernels["correlation"], own["correlation"][own["number"] < end])]
            if len(ran):
                from_ns, to_ns = own["start_ns"].min(), own["end_ns"].max()
                paused = pauses[(pauses["start_ns"] > from_ns) & (pauses["end_ns"] < to_ns)]
                host_ns = to_ns - from_ns - (paused["end_ns"] - paused["start_ns"]).sum()
                longest_ns = max(longest_ns, host_ns, (ran["end_ns"] - ran["start_ns"] + _GAP_NS).sum())
        return int(longest_ns)

    def _passes(self, loop: Loop) -> int:
        link = self._link
        targets, loop.metrics = choose_targets(
            read_recording(self._notes), self._course, self._orders, self._turns.ledger
        )
        loop.targets = [target.number for target in targets]
        for target in targets:
            link.do("target", target.number, target.code, target.occurrence)
        self._course.save(self._notes)
        total = (
            link.do("passes", round(1e9 * max(0, self._orders.budget_s - link.spent_s)), *loop.metrics)
            if targets
            else 0
        )
        done = 0
        try:
            while done < total:
                self._progress(done, total)
                loop.passes_plain &= self._turns.wait_for_whole_step()
                done += 1
                if not link.do("next"):
                    break
                self._turns.review()
        finally:
            if total:
                self._progress(total, total)
        link.do("end")
        return done

    def _clock(self, loop: Loop) -> None:
        self._link.do("clock", 0)
        self._link.do("flush")
        events = read_recording(self._notes).events()
        times_ns = events["detail"][(events["kind"] == Event.STEP) & (events["key"] >= loop.clocked[0][0])]
        step_s = float(np.median(times_ns)) / 1e9 if len(times_ns) else _LEAST_SPAN_S
        self._link.do("clock", math.ceil(_LEAST_SPAN_S / max(step_s, 1e-6)))
