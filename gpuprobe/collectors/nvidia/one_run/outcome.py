"""What a directed run adds to its timeline: exact calls, its phases and steps, their true time, and the counters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpuprobe.collectors.launches import Table
from gpuprobe.collectors.nvidia.access import counter_trouble
from gpuprobe.collectors.nvidia.events import Event, Recording
from gpuprobe.collectors.nvidia.one_run.burst import Burst, read_burst
from gpuprobe.collectors.nvidia.one_run.calls import Tallied, add_untimed_calls
from gpuprobe.collectors.nvidia.one_run.course import Course, Loop, Stretch
from gpuprobe.collectors.nvidia.one_run.ledger import NAMED_STEP, Ledger
from gpuprobe.collectors.nvidia.one_run.work import Counted, samples_in_place
from gpuprobe.collectors.nvidia.samples import Sample
from gpuprobe.collectors.timeline import Trace
from gpuprobe.model.document import Notice
from gpuprobe.model.profile import Intervals, ObservedLoop
from gpuprobe.model.profile.timeline import TRACED, Rates, Timeline
from gpuprobe.roofline.hints import is_communication
from gpuprobe.units import percent

_ENOUGH_COUNTED = 0.95  # of GPU time
_RIVAL = 0.5  # of the main loop's time
_MOST_QUIET = 512  # steps' times that a result keeps
_EARLIEST, _ENOUGH_QUIET = 3, 8  # to do without the earliest, which a loader's head start or cold clocks may colour
_START_UP_STEPS = 2  # that stand in where the program ended before the traced ones

_STUCK = Notice(
    id="watchdog",
    text="The GPU never became idle, so no instrument could take its turn, and every launch was recorded.",
    remedy="A kernel may wait for the host or for another GPU. If steps are merely long, raise --watchdog.",
)
_OVER_BUDGET = Notice(
    id="budget",
    text="The passes stopped at their budget, so some kernels lack vector FLOPs and the evidence for findings.",
    remedy="Raise --budget, or narrow the view with --kernel.",
)
_TAKEN = Notice(
    id="counters-busy",
    text="Another profile was reading this GPU's counters, which serve one at a time.",
    remedy="Profile again when it has ended.",
)


@dataclass(frozen=True)
class _Process:
    number: int
    recording: Recording
    course: Course
    ledger: Ledger
    loop: Loop  # the one that took the most time
    quiet_s: list[float]
    several: bool  # loops of other kernels took about as long


def _quiet_s(events: Table, loop: Loop) -> list[float]:
    own = np.zeros(len(events), bool)
    for first, last in loop.clocked:
        own |= (events["key"] > first) & (events["key"] <= (np.inf if last is None else last))
    plain = own & loop.beat.is_step(events["number"].astype(np.int64))
    events = events[plain if plain.any() and loop.beat.anchor != NAMED_STEP else own]
    widest = events[events["ordinal"] == events["ordinal"].max(initial=1)]
    events = widest if len(widest) >= _ENOUGH_QUIET else events
    times_s = events["detail"][_EARLIEST if len(events) >= _EARLIEST + _ENOUGH_QUIET else 0 :] / 1e9
    return [float(time_s) for time_s in times_s[:: -(-len(times_s) // _MOST_QUIET) or 1]]


def _is_held(loop: Loop, course: Course) -> bool:
    """By a longer one, as a step holds its layers and its micro-batches."""
    longer = (other.beat for other in course.loops if other.stretches and other.beat.length > loop.beat.length)
    return any(beat.calls.get(loop.beat.anchor, 0) > loop.beat.every for beat in longer)


def _directed(number: int, recording: Recording, course: Course) -> _Process:
    ledger, events = Ledger(recording.path), recording.events()
    events = events[events["kind"] == Event.STEP]
    loops = [(loop, _quiet_s(events, loop)) for loop in course.loops if not _is_held(loop, course)]
    times_s = [loop.beat.steps(ledger) * float(np.median(quiet_s or [0])) for loop, quiet_s in loops]
    loop, quiet_s = loops[int(np.argmax(times_s))]
    others_s = sum(
        time_s
        for (other, _), time_s in zip(loops, times_s, strict=True)
        if other.counters_tried and 2 * len(other.beat.calls.keys() & loop.beat.calls.keys()) < len(other.beat.calls)
    )
    return _Process(number, recording, course, ledger, loop, quiet_s, others_s > _RIVAL * max(times_s))


class Outcome:
    """`started_ns` is the program's start, on the tracer's clock."""

    def __init__(self, trace: Trace, recordings: Sequence[Recording], started_ns: int) -> None:
        courses = [Course.read(recording.path) for recording in recordings]
        self._trace, self._recordings = trace, recordings
        self._processes = [
            _directed(number, recordings[number], course)
            for number, course in enumerate(courses)
            if course and course.loops and (trace.launches["process"] == number).any()
        ]
        self._add_notices([course.failure for course in courses if course and course.failure])
        timeline = trace.document.timeline
        if timeline and not all(each.course.records_all for each in self._processes):
            add_untimed_calls(trace, [self._tallied(each) for each in self._processes])
            self._add_stretches(timeline)
            self._add_loops(started_ns, timeline.pauses)

    @property
    def found_loop(self) -> bool:
        return bool(self._processes)

    @property
    def had_time_to_count(self) -> bool:
        """Whether the program lasted until the counters had had their turn, or they were had sooner."""
        kernels = [kernel for kernel in self._trace.document.kernels if not is_communication(kernel.name)]
        counted = (
            kernel for kernel in kernels if kernel.work and kernel.work.origin == "counted" and kernel.work.flops
        )
        counted_s = sum(kernel.time_s or 0 for kernel in counted)
        enough = counted_s > _ENOUGH_COUNTED * sum(kernel.time_s or 0 for kernel in kernels)
        return enough or any(
            each.loop.counters_tried or any(raw.target in each.loop.targets for raw in each.recording.counted)
            for each in self._processes
        )

    def _add_notices(self, failures: list[str]) -> None:
        notices = self._trace.document.notices
        if any("stuck" in recording.notes for recording in self._recordings):
            notices.append(_STUCK)
        if failures or any("unanswered" in recording.notes for recording in self._recordings):
            cause = failures[0] if failures else "it was too slow to answer"
            text = f"gpuprobe lost track of the program, which went on undisturbed ({cause})."
            notices.append(Notice(id="incomplete", text=text, remedy="--trace all records every launch."))

    @staticmethod
    def _tallied(process: _Process) -> Tallied:
        beat = process.loop.beat
        return Tallied(process.number, process.ledger, beat.marks[0], beat.steps(process.ledger), beat.length)

    def _launches(self, process: int, first: int = 0, end: int | None = None) -> Table:
        launches = self._trace.launches
        numbers = launches["number"]
        own: Table = launches[(launches["process"] == process) & (numbers >= first) & (numbers < (end or np.inf))]
        return own

    def _steps_ns(self, process: _Process) -> list[tuple[int, int]]:
        """The first of the traced steps begins with whatever switching the records on did to the queue."""
        launches, stretches = self._launches(process.number), process.loop.stretches
        queued_ns = dict(zip(launches["number"].tolist(), launches["queued_ns"].tolist(), strict=True))

        def whole(marks: list[int], stretch: Stretch) -> list[tuple[int, int]]:
            pairs = list(pairwise(mark for mark in marks if mark in queued_ns and mark <= (stretch.end or mark)))
            plain = [(first, end) for first, end in pairs if process.loop.beat.is_step(end - first)]
            return [(queued_ns[first], queued_ns[end]) for first, end in plain or pairs]

        later = [whole(each.marks[1:], each) for each in stretches[1:] if each.phase == TRACED]
        earliest = whole(stretches[0].marks, stretches[0])[-_START_UP_STEPS:] if stretches else []
        steps = later[-1] if later and len(later[-1]) >= len(earliest) else earliest
        return steps or self._single_step_ns(process)

    def _single_step_ns(self, process: _Process) -> list[tuple[int, int]]:
        """A loop that was found late may have just one recorded step. It ends where the records were switched off."""
        timeline = self._trace.document.timeline
        for stretch in process.loop.stretches:
            queued_ns = self._launches(process.number, stretch.first, stretch.end)["queued_ns"]
            if timeline and stretch.marks[:2] == [stretch.first, stretch.end] and len(queued_ns):
                pauses_ns = timeline.pauses["start_ns"]
                later_ns = pauses_ns[pauses_ns > queued_ns.max()]
                return [(int(queued_ns.min()), int(later_ns.min() if len(later_ns) else queued_ns.max() + 1))]
        return []

    def _add_stretches(self, timeline: Timeline) -> None:
        labels = {label: position for position, label in enumerate(timeline.labels)}
        phases, steps = [], []
        directed = {each.number: each for each in self._processes}
        for number in range(len(self._recordings)):
            stretches = [Stretch(first=0)]
            if process := directed.get(number):
                others = (each for loop in process.course.loops if loop is not process.loop for each in loop.stretches)
                stretches = [Stretch(first=each.first, end=each.end) for each in (*process.course.stretches, *others)]
                stretches += process.loop.stretches
                label = labels.setdefault("step", len(labels))
                for device in np.unique(self._launches(number, process.loop.beat.marks[0])["device"]).tolist():
                    steps += [(start, end - start, label, device) for start, end in self._steps_ns(process)]
            for stretch in stretches:
                launches, label = (
                    self._launches(number, stretch.first, stretch.end),
                    labels.setdefault(stretch.phase, len(labels)),
                )
                for device in np.unique(launches["device"]).tolist():
                    own = launches[launches["device"] == device]
                    start_ns = int(own["queued_ns"].min()) if stretch.first else 0
                    phases.append(
                        (start_ns, int((own["start_ns"] + own["duration_ns"]).max()) - start_ns, label, device)
                    )
        timeline.labels = list(labels)
        timeline.phases, timeline.steps = _intervals(phases), _intervals(steps)

    def _add_loops(self, started_ns: int, pauses: Intervals) -> None:
        trace, by_device = self._trace, {}
        for each in sorted(self._processes, key=lambda each: each.ledger.launches):
            steady = self._launches(each.number, each.loop.beat.marks[0])
            steady_ns = int(steady["queued_ns"].min(initial=2**62))
            paused_ns = int(pauses["duration_ns"][pauses["start_ns"] < steady_ns].sum()) // len(self._processes)
            for device in np.unique(steady["device"]).tolist():
                by_device[device] = ObservedLoop(
                    device=device,
                    steps=each.loop.beat.steps(each.ledger),
                    quiet_step_s=each.quiet_s,
                    several=each.several,
                    startup_s=max(0, trace.origin_ns + steady_ns - paused_ns - started_ns) / 1e9,
                )
        trace.document.loops = list(by_device.values())

    def _counted(self, process: _Process) -> list[Counted]:
        own = np.flatnonzero(self._trace.launches["process"] == process.number)[::-1]
        rows = dict(zip(self._trace.launches["number"][own].tolist(), own.tolist(), strict=True))
        return [
            Counted(
                rows[raw.target],
                raw,
                dict(zip(loop.metrics, raw.values, strict=True)),
                loop.beat.length if loop.passes_plain else None,
            )
            for loop in process.course.loops
            for raw in process.recording.counted
            if raw.target in loop.targets and raw.target in rows
        ]

    def samples(self) -> list[Sample]:
        """Also puts the sampled rates on the timeline."""
        trace, bursts, shown = self._trace, list[Burst](), []
        for each in self._processes:
            for loop in sorted(each.course.loops, key=lambda loop: loop is each.loop):
                found = (read_burst(trace, each.number, each.recording, loop.device, s) for s in loop.stretches)
                own = list(filter(None, found))
                bursts += reversed(own)  # the last wins, and the first has the finer samples
                shown += [burst.rates(trace) for burst in own[:1] if loop is each.loop]
        if shown and trace.document.timeline:
            trace.document.timeline.rates = Rates.joined(shown)
        return list(
            samples_in_place(trace, bursts, [found for each in self._processes for found in self._counted(each)])
        )

    def trouble(self) -> Notice | None:
        recordings = [each.recording for each in self._processes]
        over_budget = any(recording.over_budget for recording in recordings)
        if self._processes and all(each.loop.counters_taken for each in self._processes):
            return _TAKEN
        return counter_trouble(recordings) or (_OVER_BUDGET if over_budget else None)

    def left_out(self) -> list[Notice]:
        """Start-up apart, what repeated too seldom for the instruments, or ran on a process's other GPUs."""
        kernels = self._trace.document.kernels
        later = [self._launches(each.number, each.course.loops[0].beat.marks[0])["kind"] for each in self._processes]
        kinds = [kernels[kind] for kind in set().union(*(each.tolist() for each in later))]
        times_s = [(k.time_s or 0, bool(k.counted_calls)) for k in kinds if not is_communication(k.name)]
        missed_s, all_s = sum(time_s for time_s, counted in times_s if not counted), sum(pair[0] for pair in times_s)
        if not (1 - _ENOUGH_COUNTED) * all_s < missed_s < all_s:
            return []
        text = f"{percent(missed_s / all_s)} of GPU time ran outside the steps that were counted, or on another GPU."
        return [Notice(id="not-counted", text=text, remedy="--collector cupti counts it, in a second run.")]


def _intervals(rows: list[tuple[int, int, int, int]]) -> Intervals:
    return Intervals.of_rows(sorted(rows), "start_ns", "duration_ns", "what", "device")
