"""The recordings of a run's processes, as one profile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuprobe.collectors.launches import LAUNCH, Table, intervals, sort_into_kinds
from gpuprobe.collectors.nvidia.events import Event, Recording
from gpuprobe.model.document import Device, Notice
from gpuprobe.model.profile import ProfileDocument, Timeline
from gpuprobe.readers.kinds import Rows, groups

_SPAN = [(name, "i8") for name in ("start_ns", "duration_ns", "what", "lane", "device", "process", "stack")]
_COPY = [*_SPAN, ("size_bytes", "i8"), ("queued_ns", "i8")]
_DIRECTIONS = dict(enumerate(("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"), 1))
_MEMORIES = dict(enumerate(("Pageable", "Pinned", "Device", "Array", "Managed", "Device", "Managed"), 1))
_API_VARIANT = re.compile(r"(_v\d+|_pt[sd][sz])+$")
_LANES_PER_PROCESS = 1_000_000  # each process numbers its streams from the start
_QUEUE_DEPTH = 1024  # launches that the host can be ahead
_CLOCK_DRIFT_NS = 5_000_000
_TOLERATED_LOSS = 0.001  # of launches
_STILL_BUSY = "cuptiActivityEnable: CUPTI_ERROR_HARDWARE_BUSY"


@dataclass
class Trace:
    """A profile, and what counting needs to know of its launches: one row for each of the timeline's."""

    document: ProfileDocument
    launches: Table = field(default_factory=lambda: np.zeros(0, LAUNCH))
    symbols: list[str] = field(default_factory=list)  # mangled names, by the column `name`
    processes: int = 1  # that started CUDA
    origin_ns: int = 0  # the timeline's start, on the tracer's clock
    # Likewise a row for each of the timeline's, with the columns `process` and `stack`.
    copies: Table = field(default_factory=lambda: np.zeros(0, _COPY))
    waits: Table = field(default_factory=lambda: np.zeros(0, _SPAN))
    devices: dict[tuple[int, int], int] = field(default_factory=dict)  # positions, by process and its own ordinal
    # The process, key and signature of each launch that was left out for an impossible time.
    spoiled: list[tuple[int, int, int]] = field(default_factory=list)
    rough_kinds: set[int] = field(default_factory=set)  # whose modelled bytes say little of any one launch


def bare_uuid(text: str | None) -> str:
    """The digits of `GPU-...` or `MIG-...`."""
    return re.sub("[^0-9a-f]", "", (text or "").lower())


def _copy_label(detail: int) -> str:
    if not detail:
        return "Memset"
    source, destination = (_MEMORIES.get(detail >> shift & 0xFF) for shift in (8, 16))
    memories = f" ({source} -> {destination})" if source and destination else ""
    return f"Memcpy {_DIRECTIONS.get(detail & 0xFF, 'of unknown direction')}{memories}"


def _calls_of(events: Table, calls: Table) -> tuple[Rows, Rows]:
    """The events whose call was recorded, and those calls. `calls` are in the order of their correlation."""
    correlations = np.ascontiguousarray(calls["correlation"])
    found = np.searchsorted(correlations, events["correlation"])
    rows = np.flatnonzero(found < len(calls))
    rows = rows[correlations[found[rows]] == events["correlation"][rows]]
    return rows, found[rows]


def _spoiled_calls(kernels: Table, calls: Table) -> Rows:
    """When records resume, CUPTI may give a graph's first kernel a start from before its launch."""
    rows, found = _calls_of(kernels, calls)
    early_ns = np.minimum(calls["start_ns"][found], kernels["end_ns"][rows]) - kernels["start_ns"][rows]
    return np.unique(found[early_ns > _CLOCK_DRIFT_NS])


def _number_graph_nodes(launches: Table, nodes: Table) -> None:
    rows = np.flatnonzero(nodes)
    rows = rows[np.lexsort((nodes[rows], launches["correlation"][rows]))]
    correlations = launches["correlation"][rows]
    launches["position"] = -1
    launches["position"][rows] = np.arange(len(rows)) - np.searchsorted(correlations, correlations)
    launches["signature"][rows] = nodes[rows]


class _Merger:
    def __init__(self, known_devices: Sequence[Device]) -> None:
        self._known = known_devices
        self._positions: dict[tuple[str, int | None], int] = {}
        self.devices: list[Device] = []
        self.symbols: dict[str, int] = {}
        self.labels: dict[str, int] = {}
        self.launches = [np.zeros(0, LAUNCH)]
        self.copies = [np.zeros(0, _COPY)]
        self.waits, self.ranges, self.pauses = ([np.zeros(0, _SPAN)] for _ in range(3))
        self.spoiled: list[tuple[int, int, int]] = []
        self.ordinals: dict[tuple[int, int], int] = {}
        self.launch_calls = self.unanswered_calls = self._process = 0

    def add(self, number: int, recording: Recording, events: Table) -> None:
        self._process = number
        kinds = np.where((events["start_ns"] > 0) & (events["end_ns"] >= events["start_ns"]), events["kind"], 0)
        calls = events[kinds == Event.CALL]
        calls = calls[np.argsort(calls["correlation"], kind="stable")]
        replayed = np.flatnonzero(kinds == Event.REPLAYED)
        if len(replayed):
            recorded = np.isin(events["correlation"][replayed], events["correlation"][kinds == Event.KERNEL])
            kinds[replayed[~recorded]] = Event.KERNEL
        kernels = events[kinds == Event.KERNEL]
        if len(spoiled := _spoiled_calls(kernels, calls)):
            kernels = kernels[~np.isin(kernels["correlation"], calls["correlation"][spoiled])]
            self.spoiled += [(number, int(call["key"]), int(call["detail"])) for call in calls[spoiled]]
            calls = np.delete(calls, spoiled)
        self._add_launches(number, recording, kernels, calls)
        self._add_copies(number, recording, events[(kinds == Event.COPY) | (kinds == Event.FILL)], calls)
        waits, ranges = events[kinds == Event.WAIT], events[kinds == Event.RANGE]
        self.waits.append(self._spans(waits, _SPAN))
        self.waits[-1]["what"] = self._number(waits, recording, self.labels, _API_VARIANT)
        self.waits[-1]["device"] = self._device_positions(waits, recording)
        self.ranges.append(self._spans(ranges, _SPAN))
        self.ranges[-1]["what"] = self._number(ranges, recording, self.labels)
        self.ranges[-1]["device"] = self.launches[-1]["device"][:1].sum()  # any GPU of this process
        pauses = events[kinds == Event.PAUSE]
        self.pauses.append(self._spans(pauses, _SPAN))
        self.pauses[-1]["device"] = self._device_positions(pauses, recording)
        if len(pauses):
            self.pauses[-1]["what"] = self.labels.setdefault("gpuprobe", len(self.labels))

    def _add_launches(self, number: int, recording: Recording, kernels: Table, calls: Table) -> None:
        launches = self._spans(kernels, LAUNCH)
        for name in ("grid", "block", "shared_bytes", "registers", "correlation"):
            launches[name] = kernels[name]
        launches["name"] = self._number(kernels, recording, self.symbols)
        launches["device"] = self._device_positions(kernels, recording)
        launches["local_bytes"], launches["queued_ns"] = -1, kernels["start_ns"]
        launches["lane"] += number * _LANES_PER_PROCESS
        rows, found = _calls_of(kernels, calls)
        sources = {"queued_ns": "start_ns", "signature": "detail"}
        for name in ("queued_ns", "key", "signature", "ordinal", "local_bytes", "variant", "number", "stack"):
            launches[name][rows] = calls[sources.get(name, name)][found]
        _number_graph_nodes(launches, kernels["key"])
        self.launches.append(launches)
        unanswered = calls["key"] != 0
        self.launch_calls += int(unanswered.sum())
        unanswered[found] = False
        if recording.windowed and len(found):
            unanswered[max(0, found.max() - _QUEUE_DEPTH) :] = False  # still queued when it closed
        self.unanswered_calls += int((unanswered & (calls["local_bytes"] >= 0)).sum())  # a graph may hold no kernel

    def _add_copies(self, number: int, recording: Recording, events: Table, calls: Table) -> None:
        copies = self._spans(events, _COPY)
        for group in groups(events["detail"]):
            copies["what"][group] = self.labels.setdefault(
                _copy_label(int(events["detail"][group[0]])), len(self.labels)
            )
        copies["device"] = self._device_positions(events, recording)
        copies["size_bytes"], copies["queued_ns"] = events["key"], events["start_ns"]
        copies["lane"] += number * _LANES_PER_PROCESS
        rows, found = _calls_of(events, calls)
        copies["queued_ns"][rows], copies["stack"][rows] = calls["start_ns"][found], calls["stack"][found]
        self.copies.append(copies)

    def _spans(self, events: Table, columns: "np.dtype[np.void] | list[tuple[str, str]]") -> Table:
        spans = np.zeros(len(events), columns)
        spans["start_ns"], spans["lane"] = events["start_ns"], events["lane"]
        spans["process"], spans["stack"] = self._process, events["stack"]
        spans["duration_ns"] = events["end_ns"] - events["start_ns"]
        return spans

    @staticmethod
    def _number(
        events: Table, recording: Recording, numbers: dict[str, int], cut: re.Pattern[str] | None = None
    ) -> Rows:
        """From one process's numbers for names to the profile's."""
        own, which = np.unique(events["name"], return_inverse=True)
        texts = [recording.names.get(number, "unnamed") for number in own.tolist()]
        texts = [cut.sub("", text) for text in texts] if cut else texts
        return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.intp)[which]

    def _device_positions(self, events: Table, recording: Recording) -> Rows:
        ordinals, which = np.unique(events["device"], return_inverse=True)
        return np.array([self._position(recording, ordinal) for ordinal in ordinals.tolist()], np.intp)[which]

    def _position(self, recording: Recording, ordinal: int) -> int:
        """A program may choose its own visible devices, so its ordinals say nothing about ours."""
        uuid = recording.uuids.get(ordinal, f"unknown {ordinal}")
        if (key := (uuid, recording.rank)) not in self._positions:
            self._positions[key] = len(self.devices)
            device = next((device for device in self._known if bare_uuid(device.uuid) == uuid), None)
            device = device or Device(
                name="A GPU that gpuprobe's own process cannot see", vendor="nvidia", index=ordinal
            )
            self.devices.append(device.model_copy(update={"rank": recording.rank}))
        self.ordinals[self._process, ordinal] = self._positions[key]
        return self._positions[key]


def _in_order(parts: list[Table], origin_ns: int) -> Table:
    table = np.concatenate(parts)
    parts.clear()
    table = table[np.argsort(table["start_ns"], kind="stable")]
    for name in {"start_ns", "queued_ns"}.intersection(table.dtype.names or ()):
        table[name] -= origin_ns
    return table


def _abandoned(recordings: Sequence[Recording]) -> bool:
    """CUPTI 12.9 gives no word of it, but refuses to record as well."""
    refused = any(text == _STILL_BUSY for recording in recordings for _, text in recording.errors)
    return refused or any("abandoned" in recording.notes for recording in recordings)


def _losses(recordings: Sequence[Recording], merger: _Merger, abandoned: bool) -> list[Notice]:
    notices = []
    if any(recording.disk_full for recording in recordings):
        text = "The temporary folder filled up, so the timeline ends early."
        notices.append(Notice(id="incomplete", text=text, remedy="Point TMPDIR at a larger disk, or use --duration."))
    elif abandoned:
        text = "CUPTI met a fatal error and ended itself, so the later launches are neither timed nor counted."
        notices.append(Notice(id="incomplete", text=text, remedy="Profile again, with no other profiler on the GPU."))
    elif any(recording.opened_ns and not recording.closed_ns for recording in recordings):
        text = "A process was killed before it could hand over its last launches, up to about 0.2 s of them."
        notices.append(Notice(id="incomplete", text=text))
    elif dropped := sum(recording.dropped for recording in recordings):
        notices.append(Notice(id="incomplete", text=f"CUPTI dropped {dropped:,} records, which the timeline lacks."))
    elif merger.unanswered_calls > _TOLERATED_LOSS * merger.launch_calls:
        text = (
            f"{merger.unanswered_calls:,} of {merger.launch_calls:,} launches left no record. Either another profiler "
            "in the program took them, or they had not run when the recording ended."
        )
        remedy = "Switch off torch.profiler, jax.profiler and the like, and synchronise before the program exits."
        notices.append(Notice(id="lost-records", text=text, remedy=remedy))
    return notices


def build_trace(
    recordings: Sequence[Recording], known_devices: Sequence[Device], events: Sequence[Table] = ()
) -> Trace:
    """`events` stand in for the recordings' own. Time starts with the first work on a GPU, after the start-up."""
    merger = _Merger(known_devices)
    for number, recording in enumerate(recordings):
        merger.add(number, recording, events[number] if events else recording.events())
    work = [part for part in (*merger.launches, *merger.copies) if len(part)]
    origin_ns = min((int(part["queued_ns"].min()) for part in work), default=0)
    end_ns = max((int((part["start_ns"] + part["duration_ns"]).max()) for part in work), default=0)
    del work
    launches = _in_order(merger.launches, origin_ns)
    symbols = list(merger.symbols)
    kernels = sort_into_kinds(launches, symbols)
    copies, waits = _in_order(merger.copies, origin_ns), _in_order(merger.waits, origin_ns)
    replayed = launches["position"] >= 0
    timeline = Timeline(
        wall_s=max(0, end_ns - origin_ns) / 1e9,
        labels=list(merger.labels),
        launches=intervals(launches, what="kind").replaced(**{"graph": replayed} if replayed.any() else {}),
        pauses=intervals(_in_order(merger.pauses, origin_ns)),
        copies=intervals(copies),
        synchronisations=intervals(waits),
        ranges=intervals(_in_order(merger.ranges, origin_ns)),
    )
    versions = sorted({str(recording.cupti_version) for recording in recordings if recording.cupti_version})
    abandoned = _abandoned(recordings)
    document = ProfileDocument(
        collector="none",
        complete=not abandoned,
        devices=merger.devices,
        versions={"cupti": ", ".join(versions)} if versions else {},
        notices=_losses(recordings, merger, abandoned),
        kernels=kernels,
        timeline=timeline,
    )
    return Trace(
        document, launches, symbols, len(recordings), origin_ns, copies, waits, merger.ordinals, merger.spoiled
    )
