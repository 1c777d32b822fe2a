"""The order of a shootout. Contenders compile and are checked side by side; then each has the GPU alone.

Counters come last, when no process that they have touched will be timed again.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuprobe.children import Main
from gpuprobe.errors import InputError
from gpuprobe.model.document import Device, Notice
from gpuprobe.model.shootout import Contest, Entry, Examination
from gpuprobe.shootout import build_folder
from gpuprobe.shootout.catalogue import Contender, Framework, lines_of_code
from gpuprobe.shootout.evidence.examination import NO_COUNTERS, examination_of
from gpuprobe.shootout.evidence.listings import Listings
from gpuprobe.shootout.process.isolation import Seat
from gpuprobe.shootout.process.messages import Reply, Request, Rules
from gpuprobe.shootout.scores import score
from gpuprobe.shootout.workloads import Problem, Workload

Progress = Callable[[str], None]

_BYTES_PER_SEAT = 3 << 30  # a GPU context, and tensors to compile with


class _Timed(NamedTuple):
    problem: Problem
    contest: Contest
    entry: Entry
    process: object  # that timed it, and holds its compiled kernel
    texts: dict[str, str]  # that its compiler made


@dataclass
class Runner:
    rules: Rules
    main: Main  # the main program of a contender's process
    progress: Progress
    faults: list[str] = field(default_factory=list)  # why users' files did not compile
    no_counters: Notice | None = None  # why this machine gives none

    @contextmanager
    def _seated(self, contenders: Sequence[Contender]) -> Iterator[tuple[list[Seat], ThreadPoolExecutor]]:
        seats = [Seat(contender, self.rules, self.main) for contender in contenders]
        # Twice the cores, since a starting process waits for the disk and the driver as much as it computes.
        with ThreadPoolExecutor(2 * _cores()) as pool:
            try:
                yield seats, pool
            finally:
                with ThreadPoolExecutor(max(1, len(seats))) as closing:
                    list(closing.map(Seat.close, seats))

    def problems(
        self, files: Mapping[str, Path], choose: Callable[[dict[str, Workload]], list[Problem]]
    ) -> list[Problem]:
        """Those that `choose` picks, given the files' workloads. Each file is tried at each of its shapes."""
        readers = [Contender(name, name, file, Framework(), users=True) for name, file in files.items()]
        with self._seated(readers) as (seats, _):
            by_name = dict(zip(files, seats, strict=True))
            replies = {name: _accepted(seat, Request("define"), _MEND_WORKLOAD) for name, seat in by_name.items()}
            return [
                _accepted(by_name[each.workload], Request("lay out", each), _MEND_WORKLOAD).problem or each
                if each.file
                else each
                for each in choose({name: reply.defined for name, reply in replies.items() if reply.defined})
            ]

    def described(self, users: Sequence[Contender], named: Sequence[str]) -> list[Contender]:
        """The users' contenders, loaded once to see that they do load, each with its workload."""
        with self._seated(users) as (seats, pool):
            replies = list(pool.map(lambda seat: _accepted(seat, Request("describe"), _MEND), seats))
        found = []
        for contender, reply in zip(users, replies, strict=True):
            name = contender.file.name
            if not (workload := reply.workload or (named[0] if len(set(named)) == 1 else None)):
                remedy = (
                    'Name one workload, or write WORKLOAD = "softmax" or // gpuprobe: workload softmax in the file.'
                )
                raise InputError(f"It is not clear which workload {name} is for.", remedy)
            found.append(replace(contender, workload=workload))
        return found

    def build(self, contenders: Sequence[Contender], problems: Sequence[Problem], device: Device) -> list[Entry]:
        """With no GPU. An entry for each contender says whether all of its problems were built."""

        def build_all(seat: Seat) -> Entry:
            contender = seat.contender
            if reason := contender.why_unfit(device) or contender.why_missing():
                return Entry(contender=contender.id, status=f"skipped: {reason}")
            self.progress(f"Compiling {contender.id} for {contender.workload}")
            own = [problem for problem in problems if problem.workload == contender.workload]
            replies = [seat.ask(Request("build", problem, device)) for problem in own]
            worst = min(replies, key=lambda reply: (not reply.bad_source, reply.entry.status == "ok"))
            if contender.users and worst.bad_source:
                raise InputError(f"{worst.entry.status.partition(': ')[2]}.", _MEND)
            return worst.entry

        with self._seated(contenders) as (seats, pool):
            return list(pool.map(build_all, seats))

    def is_carried(self, contender: Contender, problem: Problem, device: Device) -> bool:
        folder = self.rules.builds
        return (
            folder is not None and build_folder.path_of(folder, contender, problem, str(device.architecture)).exists()
        )

    def run(
        self,
        contenders: Sequence[Contender],
        contests: Sequence[tuple[Problem, Contest]],
        device: Device,
        on_contest: Callable[[], None],
    ) -> None:
        """Fills in the contests."""
        for wave in _waves(contenders, device):
            with self._seated(wave) as (seats, pool):
                rows = {
                    (seat, position): self._excuse(seat.contender, problem, device)
                    for position, (problem, _) in enumerate(contests)
                    for seat in seats
                    if seat.contender.workload == problem.workload
                }
                self._prepare(pool, rows, [problem for problem, _ in contests], device)
                timed: dict[Seat, list[_Timed]] = {seat: [] for seat in seats}
                listings, unread = {seat: Listings() for seat in seats}, list[Callable[[], None]]()
                for (seat, position), known in rows.items():
                    problem, contest = contests[position]
                    self.progress(f"Timing {contest.title}: {seat.contender.id}")
                    reply = known or seat.ask(Request("time", problem, device))
                    self._enter(contest, seat.contender, reply)
                    texts = reply.artifact.texts if reply.artifact else {}
                    timed[seat].append(_Timed(problem, contest, reply.entry, seat.process, texts))
                    if reply.artifact:
                        unread.append(partial(listings[seat].add_code, reply.entry, reply.artifact))
                    if len(contest.entries) == sum(each == position for _, each in rows):
                        list(pool.map(lambda read: read(), unread))
                        unread.clear()
                        on_contest()
                for seat, own in timed.items() if self.rules.counters else ():
                    for row in (row for row in own if row.entry.ok):
                        row.entry.examination = self._examined(seat, row, device)
                    seat.close()  # the counters serve one process at a time
                on_contest()

    def _examined(self, seat: Seat, row: _Timed, device: Device) -> Examination:
        """Whatever goes wrong here, the entry keeps its time and its rank."""
        if self.no_counters:
            return Examination(missing=self.no_counters.text)
        if row.process is None or seat.process is not row.process:
            return Examination(missing="Its process was lost at another shape.")
        self.progress(f"Counting {row.contest.title}: {seat.contender.id}")
        reply = seat.ask(Request("examine", row.problem, device))
        if reply.examined is None:
            outcome, _, reason = reply.entry.status.partition(": ")
            return Examination(missing=f"Counting {'failed' if outcome == 'failed' else 'was left out'}: {reason}.")
        profile, notices = reply.examined
        if not (profile.work or profile.stalls):
            self.no_counters = next((notice for notice in notices if notice.id in NO_COUNTERS), None)
        return examination_of(row.entry, profile, notices, row.texts | seat.contender.source_texts())

    def _excuse(self, contender: Contender, problem: Problem, device: Device) -> Reply | None:
        missing = None if self.is_carried(contender, problem, device) else contender.why_missing()
        reason = contender.why_unfit(device) or missing
        return Reply(Entry(contender=contender.id, status=f"skipped: {reason}")) if reason else None

    def _prepare(
        self, pool: ThreadPoolExecutor, rows: dict[tuple[Seat, int], Reply | None], problems: list[Problem], gpu: Device
    ) -> None:
        """A lost process settles its row. Any other trouble, such as memory that the others held, gets a second try."""

        def prepare_all(seat: Seat) -> None:
            for position in [position for (each, position), known in rows.items() if each is seat and not known]:
                if (reply := seat.ask(Request("prepare", problems[position], gpu))).spoiled:
                    rows[seat, position] = reply

        waiting = {pool.submit(prepare_all, seat): seat.contender for seat in dict.fromkeys(seat for seat, _ in rows)}
        for future in as_completed(list(waiting)):
            future.result()
            del waiting[future]
            if waiting:
                self.progress(f"Compiling and checking {', '.join(dict.fromkeys(c.id for c in waiting.values()))}")

    def _enter(self, contest: Contest, contender: Contender, reply: Reply) -> None:
        entry = reply.entry
        score(contest, entry)
        if entry.time_s:
            entry.lines = lines_of_code(contender)
            entry.version = contender.framework.version_with(entry.version)
        if contender.users and reply.bad_source:
            reason = entry.status.partition(": ")[2]
            of_workload = reason.startswith(f"{contest.file} fails")
            self.faults.append(f"{contender.file.name} does not compile: " * (not of_workload) + f"{reason}.")
        contest.entries.append(entry)


_MEND = "Mend the file. A Python one defines run(*inputs, out); a CUDA one may need --include and --nvcc-flag."
_MEND_WORKLOAD = "Mend the file. It defines reference(*inputs) and inputs(), or Model and get_inputs()."


def _accepted(seat: Seat, request: Request, remedy: str) -> Reply:
    reply, name = seat.ask(request), seat.contender.file.name
    if reply.entry.status != "ok":
        reason = reply.entry.status.partition(": ")[2]
        raise InputError(f"{reason}." if name in reason else f"{name} does not load: {reason}.", remedy)
    return reply


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def _waves(contenders: Sequence[Contender], device: Device) -> list[list[Contender]]:
    """As many whole workloads at a time as the machine has room for."""
    room = min(2 * _cores(), (device.memory_bytes or 0) // _BYTES_PER_SEAT)
    waves: list[list[Contender]] = []
    for workload in dict.fromkeys(contender.workload for contender in contenders):
        own = [contender for contender in contenders if contender.workload == workload]
        if waves and sum(not each.framework.tile_ir for each in (*waves[-1], *own)) <= room:
            waves[-1] += own
        else:
            waves.append(own)
    return waves
