"""What the host was doing, from the sampler's stacks and the collections of garbage."""

import numpy as np

from gpuprobe.collectors.launches import Table
from gpuprobe.collectors.python.notes import COLLECTION, Notes, for_each
from gpuprobe.model.profile.columns import Integers
from gpuprobe.model.profile.timeline import COMPILING, GARBAGE_COLLECTION, Intervals
from gpuprobe.readers.kinds import first_rows, groups, number_rows
from gpuprobe.readers.places import Places, activity_of

_LEAST_BUILD_NS = 1_000_000


def host_activity(events: Table, notes: Notes, places: Places, labels: dict[str, int]) -> Intervals:
    """On the tracer's clock. Samples that differ only inside a library become one row."""
    events = events[np.lexsort((events["start_ns"], events["lane"], events["kind"]))]
    calls = {stack: notes.stack(stack) for stack in np.unique(events["stack"]).tolist()}
    place = for_each(events["stack"], lambda stack: places.host_place(calls[stack]))
    what = for_each(events["stack"], lambda stack: labels.setdefault(activity_of(calls[stack]), len(labels)))
    if (collections := events["kind"] == COLLECTION).any():
        what[collections] = labels.setdefault(GARBAGE_COLLECTION, len(labels))
    first = np.ones(len(events) + 1, bool)
    first[1:-1] = (np.diff(place) != 0) | (np.diff(what) != 0) | (np.diff(events["lane"]) != 0)
    first[1:-1] |= events["start_ns"][1:] != events["end_ns"][:-1]
    starts, ends = np.flatnonzero(first[:-1]), np.flatnonzero(first[1:])
    return Intervals.of(
        start_ns=events["start_ns"][starts],
        duration_ns=np.maximum(0, events["end_ns"][ends] - events["start_ns"][starts]),
        what=what[starts],
        lane=events["lane"][starts],
        place=place[starts],
    )


def rebuilding(host: Intervals, launches: Table, places: Integers, labels: dict[str, int]) -> Intervals:
    """Where a library built a kernel again, which no Python stack shows: a long call that ends in a new build's launch.

    `launches` are one process's, and `places` theirs.
    """
    order = np.argsort(launches["queued_ns"], kind="stable")
    launches, places = launches[order], places[order]
    known = np.flatnonzero(launches["variant"])
    firsts = known[first_rows(number_rows(*(launches[name][known] for name in ("device", "name", "variant"))))]
    names = number_rows(launches["device"][firsts], launches["name"][firsts])
    rows, ends_ns = [], host.end_ns()
    for launch in (launch for builds in groups(names) for launch in firsts[builds[1:]]):
        before_ns, queued_ns = launches["queued_ns"][launch - 1 : launch + 1].tolist()
        early_ns = queued_ns - _LEAST_BUILD_NS
        if before_ns < early_ns and len(seen := np.flatnonzero((host["start_ns"] < early_ns) & (early_ns < ends_ns))):
            call = seen[host["start_ns"][seen].argmax()]
            start_ns, what = max(before_ns, host["start_ns"][call]) + 1, labels.setdefault(COMPILING, len(labels))
            rows.append((start_ns, queued_ns - 1 - start_ns, what, host["lane"][call], places[launch]))
    return Intervals.of_rows(rows, "start_ns", "duration_ns", "what", "lane", "place")
