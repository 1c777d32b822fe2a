"""Why an entry of a shootout takes the time that it does: causes that the counters prove, leads, and where it waits."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.comparison.contenders import differences
from gpuprobe.comparison.examinations import Examined
from gpuprobe.comparison.standings import AT_THE_ROOF, standing_of_best, unexplained
from gpuprobe.model.profile import Kernel
from gpuprobe.model.profile.stalls import StalledLine, Stalls
from gpuprobe.model.shootout import Contest, Entry
from gpuprobe.roofline.conclusions import KernelAnalysis
from gpuprobe.roofline.hints import hints
from gpuprobe.roofline.load import load_of, total_bytes
from gpuprobe.roofline.names import shortened
from gpuprobe.roofline.roofs import Roofs
from gpuprobe.roofline.stalls import line_of, stall_of, waits_for
from gpuprobe.units import number, percent, quantity

_MORE, _NOTABLE = 1.15, 1.3  # times the winner's load, for a cause and for a lead
_OF_THE_GAP = 1 / 3  # that a unit's work must account for, to be a cause
_IN_USE = 0.3  # of the time. More load on a unit that is idler than this is no lead.
_CARRIED = 0.9  # DRAM's traffic passes through the caches, which are named only if they need clearly longer
_MOSTLY_SHARED = 10  # times L1's own bytes. L1 also serves shared memory, and is then busy with that.
_LEADING = 0.1  # of the samples
_LEADS_BESIDE_A_CAUSE = 2
_INCOMPARABLE = 100  # times the winner's load
_LONGEST_FILE, _LONGEST_SOURCE = 28, 60
_HASHED = re.compile(r"c[a-z2-7]{51}\.py")  # the name of a file that Inductor or Helion wrote
_AS_A_UNIT = ("surplus-traffic", "launch-bound")

# What an entry does, and what that takes.
_UNITS = {
    "dram": ("moves {} through DRAM", "At the roof that takes {}"),
    "l2": ("moves {} through L2", "That keeps L2 busy for {}"),
    "l1": ("moves {} through L1", "That keeps L1 busy for {}"),
    "shared": ("makes {} passes through shared memory", "Those take {}"),
    "issue": ("executes {} warp instructions", "Issuing them takes {}"),
    "tensor": ("does {} on the tensor cores", "At the roof that takes {}"),
    "compute": ("does {} on the vector pipes", "At the roof that takes {}"),
}
_MEMORY = ("dram", "l2", "l1", "shared")


class Demand(NamedTuple):
    """One call's on one unit."""

    unit: str
    amount: float
    time_s: float  # for which that keeps the unit busy


def amounts_of(kernel: Kernel) -> dict[str, float]:
    """By unit. One that was not counted is absent."""
    work, evidence = kernel.work, kernel.evidence
    found = {
        "dram": work and total_bytes(work),
        "l2": None if not work or work.l2_bytes_upper_bound else work.l2_bytes,
        "l1": work and work.l1_bytes,
        "shared": evidence.shared_wavefronts,
        "issue": evidence.instructions,
        "tensor": work and work.tensor_ops,
        "compute": sum(work.flops.values()) if work and work.flops else None,
    }
    return {unit: amount for unit, amount in found.items() if isinstance(amount, int | float)}


def amount_text(unit: str, amount: float) -> str:
    if unit in ("shared", "issue"):
        factor, suffix = next((each for each in ((1e9, " G"), (1e6, " M"), (1e3, " k")) if amount >= each[0]), (1, ""))
        return number(amount / factor) + suffix
    return quantity(amount, "B" if unit in _MEMORY else "op")


def demands_of(own: KernelAnalysis, roofs: Roofs) -> list[Demand]:
    """The longest first."""
    kernel, amounts = own.kernel, amounts_of(own.kernel)
    busy = load_of(kernel, roofs, hints(own.short_name, kernel.name)).busy
    if kernel.work and (kernel.work.shared_bytes or 0) > _MOSTLY_SHARED * amounts.get("l1", 0):
        amounts.pop("l1", None)
    found = (Demand(unit, amounts[unit], min(1, busy[unit]) * (kernel.time_s or 0)) for unit in amounts.keys() & busy)
    return sorted(found, key=lambda each: (-each.time_s / (_CARRIED if each.unit == "dram" else 1), each.unit))


class Gap:
    """Of one entry behind the winner."""

    def __init__(self, contest: Contest, entry: Entry, examined: Examined, roofs: Roofs) -> None:
        self._contest, self._entry, self._best, self._device = contest, entry, contest.ranked[0], roofs.device
        self._own, self._winner = examined.get(entry.contender), examined.get(self._best.contender)
        self._demands = demands_of(self._own, roofs) if self._own else []
        self._theirs = amounts_of(self._winner.kernel) if self._winner else {}
        shared = {check.id for check in self._winner.findings} if self._winner else set()
        found = self._own.findings if self._own and self._own.kernel.work else ()
        self.findings = [check for check in found if check.id not in (*shared, *_AS_A_UNIT)]
        self.overloads = _one_a_side([each for each in self._demands if self._is_overload(each)])

    def _needed(self, unit: str) -> float | None:
        """The winner's amount; where that was not counted, the work that is declared."""
        declared = {"dram": self._contest.size_bytes} | (
            {} if self._contest.is_streaming else {"tensor": self._contest.flops}
        )
        return self._theirs.get(unit, declared.get(unit))

    def _is_overload(self, demand: Demand) -> bool:
        """A unit that is busy for longer than the winner's whole call rules out a tie, whatever else is mended."""
        best_s, time_s = self._best.time_s or 0, self._entry.time_s or 0
        more = demand.amount > _MORE * (self._needed(demand.unit) or 0)
        return more and demand.time_s - best_s >= _OF_THE_GAP * (time_s - best_s)

    def _beside_the_winner(self, demand: Demand) -> str:
        words, other = (
            f"It {_UNITS[demand.unit][0].format(amount_text(demand.unit, demand.amount))}",
            self._best.contender,
        )
        if (needed := self._needed(demand.unit)) is None:
            return f"{words}."
        if not needed:
            return f"{words}, and {other} none."
        if demand.amount > _INCOMPARABLE * needed and demand.unit in self._theirs:
            return f"{words}, against {amount_text(demand.unit, needed)} in {other}."
        whose = f"as {'many' if demand.unit in ('shared', 'issue') else 'much'} as {other}"
        whose = whose if demand.unit in self._theirs else "what is needed"
        return f"{words}, {demand.amount / needed:,.1f} times {whose}."

    @property
    def causes(self) -> list[str]:
        whole = f"more than the whole of {self._best.contender}'s {quantity(self._best.time_s or 0, 's')}"
        words = [
            f"{self._beside_the_winner(each)} {_UNITS[each.unit][1].format(quantity(each.time_s, 's'))}, {whole}."
            for each in self.overloads
        ]
        return [*words, *(check.evidence for check in self.findings)]

    @property
    def leads(self) -> list[str]:
        """What the counters have measured, the code and the tiles need not estimate."""
        told = {each.unit in _MEMORY for each in self.overloads}
        larger = [
            each
            for each in self._demands
            if (each.unit in _MEMORY) not in told and each.time_s >= _IN_USE * (self._entry.time_s or 0)
            if (needed := self._needed(each.unit)) and each.amount > _NOTABLE * needed
        ]
        settled = {check.id for check in self.findings} | ({each.unit for each in self._demands} & self._theirs.keys())
        if self._own and self._own.kernel.evidence.local_bytes == 0:
            settled.add("local-memory")
        if self.overloads:  # a unit that is full waits for no launch
            settled.add("low-occupancy")
        counted = [*map(self._beside_the_winner, _one_a_side(larger)), *self._in_occupancy()]
        return [*counted, *differences(self._contest, self._entry, self._device, settled)]

    def _in_occupancy(self) -> Iterator[str]:
        """Only for a kernel that keeps no unit busy. Matrix kernels trade warps for tiles by design."""
        if not (self._own and self._winner and self._contest.is_streaming and self._own.placement.bound == "latency"):
            return
        ours, theirs = (each.kernel.evidence.achieved_occupancy for each in (self._own, self._winner))
        if ours and theirs and _NOTABLE * ours < theirs and not self.findings:
            yield f"Its warps fill {percent(ours)} of the slots, against {percent(theirs)} in {self._best.contender}."

    @property
    def place(self) -> str:
        if self._own is None:
            return ""
        issuing = any(each.unit == "issue" for each in self.overloads)
        return place_of(self._own.kernel, [check.id for check in self.findings], issuing)

    def __str__(self) -> str:
        causes, leads = self.causes, self.leads
        if causes:
            leads = leads[:_LEADS_BESIDE_A_CAUSE]
            words = [*causes, self.place, *["Other leads:"] * bool(leads), *leads]
        elif leads and self._demands:
            words = ["The counters prove no cause. Leads:", *leads, self.place]
        elif leads:
            unread = "Its code cannot be read, and may hold a larger cause." * (not self._entry.code)
            words = ["Leads:", *leads, unread, self.place]
        else:
            words = [unexplained(self._contest, self._entry, self._device), self.place]
        return " ".join(filter(None, words))


def _one_a_side(demands: list[Demand]) -> list[Demand]:
    """The first of memory, and the first of arithmetic and instructions."""
    firsts = {each.unit in _MEMORY: each for each in reversed(demands)}
    return [each for each in demands if each in firsts.values()]


def reason_of_best(contest: Contest, examined: Examined) -> str:
    """Short of the roof, the winner has a gap of its own."""
    best = contest.ranked[0]
    own, words = examined.get(best.contender), [standing_of_best(contest)]
    if own and (contest.fraction_of_roof(best) or 0) < AT_THE_ROOF:
        found = [check for check in own.findings if own.kernel.work and check.id not in _AS_A_UNIT]
        words += [check.evidence for check in found]
        words += [own.placement.reason] * (own.placement.bound in ("l2", "l1", "shared", "issue"))
        words.append(place_of(own.kernel, [check.id for check in found], own.placement.bound == "issue"))
    return " ".join(filter(None, words))


def place_of(kernel: Kernel, faults: list[str], issuing: bool) -> str:
    """The line of a fault; for a kernel bound by its instructions, the line that runs most; else where it waits."""
    if (stalls := kernel.stalls) is None:
        return ""
    named = [line for line in stalls.lines if line.file and line.line]
    if guilty := next(filter(None, (line_of(kernel, fault) for fault in faults)), None):
        line = next(line for line in named if (line.file, line.line) == (guilty.file, guilty.line))
        return f"The likeliest line is {_quoted(line, stalls)}."
    if issuing and named and (issued := stalls.reasons.get("selected")):
        line = max(named, key=lambda line: line.reasons.get("selected", 0))
        if (share := line.reasons.get("selected", 0) / issued) >= _LEADING:
            return f"Of its instructions, {percent(share)} come from {_quoted(line, stalls)}."
    if named and named[0] is stalls.lines[0] and (share := named[0].samples / stalls.samples) >= _LEADING:
        why = ": ".join(filter(None, (stall_of(named[0]), waits_for(named[0]))))
        why = f"where {why}" if why.startswith(("the ", "atomic ")) else why
        return f"Its warps spend {percent(share)} of their time on {_quoted(named[0], stalls)}, {why}."
    hottest = max(stalls.code, key=lambda each: each.samples, default=None)
    if hottest and not named and (share := hottest.samples / stalls.samples) >= _LEADING:
        return f"Its warps spend {percent(share)} of their time on the instruction {opcode_of(hottest.text)}."
    state, share = commonest_state(stalls)
    return f"Its warps' commonest state, for {percent(share)} of their time: {state}." if state else ""


def commonest_state(stalls: Stalls) -> tuple[str, float]:
    """With its share. Code without lines has one row for all, which knows the instruction that is waited for."""
    whole = stalls.lines[0] if len(stalls.lines) == 1 else stalls
    return stall_of(whole), max(stalls.reasons.values(), default=0) / stalls.samples


def opcode_of(instruction: str) -> str:
    return next((word for word in instruction.split() if not word.startswith("@")), "")


def line_text(line: StalledLine) -> str:
    name = (line.file or "").rpartition("/")[2]
    return f"{'<generated>' if _HASHED.fullmatch(name) else shortened(name, _LONGEST_FILE)}:{line.line}"


def _quoted(line: StalledLine, stalls: Stalls) -> str:
    texts = (
        text.strip()
        for each in stalls.sources
        for at, text in enumerate(each.lines, each.first_line)
        if (each.file, at) == (line.file, line.line)
    )
    text = next(texts, "")
    text = text if len(text) <= _LONGEST_SOURCE else text[:_LONGEST_SOURCE].rstrip() + "…"
    return line_text(line) + f" (`{text}`)" * bool(text)
