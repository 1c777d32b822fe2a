"""Two profiles: what a change did to each kernel."""

import math
from dataclasses import replace

from gpuprobe.comparison.before_after import OUTSIDE, BeforeAfter, Entry
from gpuprobe.comparison.change import OUTCOMES, Change
from gpuprobe.comparison.gate import Gate
from gpuprobe.comparison.profiles import ALL_CALLS, STEPS_CALLS, calls
from gpuprobe.model.document import Notice
from gpuprobe.phrases import capitalised, plural, some_of
from gpuprobe.reports.charts import canvas
from gpuprobe.reports.charts.canvas import Json, hover
from gpuprobe.reports.charts.roofline import LEVEL_NAMES, roofline
from gpuprobe.reports.page import Bar, Cell, Chart, Column, Detail, Figure, Grid, Page, Row, Tile, Tone, sections
from gpuprobe.reports.pages import context
from gpuprobe.reports.pages.compare import changes
from gpuprobe.reports.pages.compare.places import place_grids
from gpuprobe.reports.pages.profile import kernel_charts
from gpuprobe.reports.pages.profile.overview import bound_cell, name_cell
from gpuprobe.roofline.conclusions import LEVELS, Analysis, KernelAnalysis
from gpuprobe.roofline.names import shortened
from gpuprobe.units import number, percent, quantity

_ARROWS = 20
_COLOURS = {"worse": "red", "better": "green"}
_SHORTEST_ARROW = 0.05  # decades
_SUMS = {
    "Step": "One steady step, idle time included: the mean without the highest and lowest tenth, and not the median.",
    "All": "The sum of their times, which also shows added calls and new kernels.",
}


def before_after_page(found: BeforeAfter, command: str) -> Page:
    old, new, entries, gate = found.old, found.new, found.entries, found.gate
    kernels = Gate(gate.changes[len(found.sums) :], gate.fail_on)
    verdict, tone = _verdict(found, kernels)
    sums = [Detail(change.label, _SUMS[change.label.partition(" ")[0]]) for change in found.sums]
    sides = [side for side in (old, new) if side.document.devices]
    environments = [(side.label, context.environment(side.document, side.document.devices[0])) for side in sides]
    notices = [(side.label, context.notices_of(side.document, side.analysis.notices)) for side in (old, new)]
    unexamined = context.unexamined_notices(gate.examination) if gate.fail_on is not None else []
    return Page(
        label="Before and after" if gate.fail_on is None else "Gate",
        title=" → ".join(dict.fromkeys(context.device_names(side.document) for side in (old, new))),
        facts=[command],
        verdict=verdict,
        tone=tone,
        notices=[*_length_notice(found), *_noise_notices(found), *unexamined, *context.merged_notices(notices)],
        tiles=[*_sum_tiles(found), *changes.outcome_tiles(kernels)],
        sections=sections(
            ("Changes", [_arrows(entries, gate, command), _grid(found)]),
            ("By place", place_grids(found.places, all(s.repeats for side in sides for s in side.analysis.steps))),
            ("Roofline", [_roofline(entries, new.analysis, gate, command)]),
            ("Environment", [context.differences_grid(environments)]),
        ),
        details=dict(enumerate([*map(_detail, entries), *sums])),
    )


def _leading(found: BeforeAfter) -> Change:
    """The sum that says the most: the worst loss, or else the step."""
    worse = [change for change in found.sums if change.outcome(found.gate.threshold) == "worse"]
    return worse[0] if worse else found.sums[0]


def _verdict(found: BeforeAfter, kernels: Gate) -> tuple[str, Tone]:
    gate, total = found.gate, _leading(found)
    judged, tone = changes.gate_verdict(gate if gate.faults else kernels, "kernel")
    if gate.faults or total.old is None or total.new is None or total.ratio is None:
        return judged, tone
    subject = "kernel time" + " in a step" * found.by_step if total is found.sums[-1] else f"the s{total.label[1:]}"
    times = f"from {quantity(total.old.value, 's')} to {quantity(total.new.value, 's')} ({_pace(total.ratio)})"
    outcome = total.outcome(gate.threshold)
    opening = "" if gate.fail_on is None else f"The gate {'fails' if gate.failed else 'passes'}: "
    rest = (
        judged.removeprefix("The gate fails: ").removeprefix("The gate passes: ").replace("No kernel", "no kernel", 1)
    )
    if outcome == "worse" and not kernels.having("worse"):
        in_kernels = found.sums[-1].outcome(gate.threshold) == "worse"
        why = "spread over added calls, new kernels or small ones" if in_kernels else "and not in its kernels"
        sentence, tone = f"{opening}{subject} rose {times}, {why}.", "bad"
    elif outcome == "too noisy to tell" and not gate.failed:
        sentence, tone = f"{opening}{subject} went {times}, which is too noisy to tell; {rest}", "warning"
    else:
        sentence = f"{opening}{subject} went {times}; {rest}"
        if outcome == "better" and not gate.failed:
            tone = "warning" if tone == "bad" else "good"
    return capitalised(sentence), tone


def _pace(ratio: float) -> str:
    if 0.8 <= ratio <= 1.25:
        return changes.change_text(ratio)
    return f"{number(ratio)}× slower" if ratio > 1 else f"{number(1 / ratio)}× faster"


def _length_notice(found: BeforeAfter) -> list[Notice]:
    what = "step" if found.by_step else "run"
    text = (
        f"The new {what} makes {number(found.length)} times the calls of the old one, so its total is divided by that."
    )
    return [] if found.length == 1 else [Notice(id="run-length", text=text)]


def _noise_notices(found: BeforeAfter) -> list[Notice]:
    """What it would take to settle each change that is too noisy to tell."""
    gate, unit = found.gate, "step" if found.by_step else "call"
    needs = [(c, c.more_needed(gate.threshold)) for c in gate.having("too noisy to tell") if c.sampled]
    notices = []
    if gate.fail_on is not None and (more := [count for _, count in needs if count]):
        text = f"About {plural(max(more), f'more {unit}')} in each run would settle what is too noisy to tell."
        live = any(side.document.timeline and side.document.timeline.phases.rows for side in (found.old, found.new))
        notices.append(Notice(id="noisy", text=text, remedy="--trace all times every step's kernels." * live))
    if gate.fail_on is not None and (beyond := [change for change, count in needs if not count]):
        names = some_of([shortened(change.label, 40) for change in beyond])
        drift = percent(max(change.sampled.drift for change in beyond if change.sampled))
        text = f"No number of {unit}s would settle {names}: a change of under {drift} there need not be the program's."
        notices.append(Notice(id="noisy", text=text, remedy="Only a greater loss fails the gate."))
    return notices


def _sum_tiles(found: BeforeAfter) -> list[Tile]:
    tiles = []
    for change in {id(change): change for change in (_leading(found), found.sums[0], found.sums[-1])}.values():
        outcome = change.outcome(found.gate.threshold)
        label = "Kernel time" + " in a step" * found.by_step if change is found.sums[-1] else change.label
        if change.old and change.new:
            tone = changes.TONES[outcome] if outcome in _COLOURS else None
            was = f"was {quantity(change.old.value, 's')}"
            tiles.append(Tile(label, quantity(change.new.value, "s"), was, tone=tone))
    return tiles


def _grid(found: BeforeAfter) -> Grid:
    gate, entries, aside = found.gate, found.entries, ""
    rows = [
        Row([Cell(change.label), Cell(), *changes.change_cells(change, gate)], key)
        for key, change in enumerate(found.sums, len(entries))
    ]
    for key, entry in sorted(enumerate(entries), key=lambda item: _rank(item[1], gate)):
        name, cells, match = name_cell(entry.shown), changes.change_cells(entry.change, gate), entry.pair.match
        was = entry.old.short_name if entry.old and match == "renamed" else entry.shown.short_name
        if was != entry.shown.short_name:
            name = replace(name, note=" · ".join(filter(None, (name.note, f"was {shortened(was, 60)}"))))
        note = " · ".join(filter(None, (match * (match == "launch changed"), entry.change.note)))
        verdict = cells[-1]
        if entry.ungated and gate.fail_on is not None:
            verdict = Cell(entry.ungated, -len(OUTCOMES), tone="neutral")
        elif entry.ungated and (outcome := entry.change.outcome(gate.threshold)) != "same":
            # The headline does not count it, and must not seem to be at odds with its row.
            verdict = Cell(f"({outcome})", verdict.sort, tone="neutral")
            note = " · ".join(filter(None, (note, entry.ungated.removesuffix(" to gate"))))
            aside = " A verdict in brackets is not counted above: it is slight, outside the step, or of a wait."
        counts = dict.fromkeys(calls(side) for side in (entry.pair.old, entry.pair.new) if side)
        count = Cell(" → ".join(f"{count:,}" for count in counts) + "*" * _is_summed(entry), max(counts))
        rows.append(Row([name, count, *cells[:-1], Cell(verdict.text, verdict.sort, note, tone=verdict.tone)], key))
    columns = [Column("Kernel"), Column("Calls", True, True), *changes.change_columns("Before", "After")]
    starred = f"; with *, of all its calls{' in a step' * found.by_step}" * any(map(_is_summed, entries))
    reading = f"A kernel's time is that of one call{starred}. {changes.rule(gate)}{aside}"
    return Grid("Every kernel", columns, rows, reading, main=True)


def _is_summed(entry: Entry) -> bool:
    return entry.change.note in (ALL_CALLS, STEPS_CALLS)


def _rank(entry: Entry, gate: Gate) -> int:
    """Entries come heaviest first. Losses go ahead of them, so that no cut-off table hides one."""
    return 0 if not entry.ungated and entry.change.outcome(gate.threshold) == "worse" else 1


def _detail(entry: Entry) -> Detail:
    def panel(kernel: KernelAnalysis | None) -> list[Bar]:
        if kernel is None:
            return []
        share, dram = kernel.placement.fraction_of_roof, kernel.placement.levels.get("dram")
        return [
            Bar("Launch", name_cell(kernel).note or "–"),
            Bar("Bound by", bound_cell(kernel).text),
            Bar("Of its roof", "–" if share is None else percent(share), share),
            Bar("DRAM traffic", context.amount(dram.amount if dram else None, "B").text),
            Bar("Findings", ", ".join(check.id for check in kernel.findings) or "none"),
        ]

    names = " → ".join(dict.fromkeys(kernel.kernel.name for kernel in (entry.old, entry.new) if kernel))
    pooled = max(len(entry.pair.old), len(entry.pair.new)) > 1
    notes = ["Several kinds of launch are pooled in this row; the heaviest is described."] * pooled
    return Detail(names, panels={"Before": panel(entry.old), "After": panel(entry.new)}, notes=notes)


def _colour(entry: Entry, gate: Gate) -> str:
    return _COLOURS.get(entry.change.outcome(gate.threshold), "faint")


def _tip(entry: Entry) -> str:
    times = [quantity(r.value, "s") if r else "absent" for r in (entry.change.old, entry.change.new)]
    return hover(shortened(entry.shown.short_name, 60), " → ".join(times), entry.change.note or "a call")


def _arrows(entries: list[Entry], gate: Gate, command: str) -> Chart | None:
    shown = [(key, entry) for key, entry in enumerate(entries) if entry.change.old or entry.change.new]
    shown = ([(key, entry) for key, entry in shown if entry.ungated != OUTSIDE] or shown)[:_ARROWS]
    if not shown:
        return None
    traces: list[Json] = []
    labels = []
    for row, (key, entry) in enumerate(shown):
        times = [reading.value for reading in (entry.change.old, entry.change.new) if reading]
        ratio, colour = entry.change.ratio, _colour(entry, gate)
        head = "circle" if colour == "faint" else "triangle-right" if times[-1] > times[0] else "triangle-left"
        symbols = ["circle-open", head] if ratio else ["x-thin-open" if entry.change.old else "cross-thin-open"]
        marker = {"color": colour if ratio else "ink", "symbol": symbols, "size": [8, 11][: len(times)], "opacity": 1}
        trace = {"type": "scatter", "mode": "lines+markers", "x": times, "y": [row] * len(times), "marker": marker}
        marker["line"] = {"width": [1.5, 0][: len(times)]}
        traces.append(trace | {"line": {"color": colour}, "hovertext": _tip(entry), "customdata": [key] * len(times)})
        text = _pace(ratio) + f" {entry.change.note}".rstrip() if ratio else entry.change.outcome(gate.threshold)
        place = math.log10(max(times))
        labels.append(canvas.label(text, place, row, colour.replace("faint", "muted"), xanchor="left", xshift=9))
        labels[-1]["_narrow"] = {"text": text.partition(" ")[0]}
    ends = [time_s for trace in traces for time_s in trace["x"]]
    room = max(2, (max(ends) / min(ends)) ** 0.3)
    x = canvas.thinned(canvas.log_axis("Time of one call", min(ends) / 1.4, max(ends) * room, "s"), 2)
    x["_narrow"]["range"] = [x["range"][0], math.log10(max(ends) * room**2.5)]
    y = canvas.category_axis([shortened(entry.shown.short_name, 40) for _, entry in shown]) | {"showgrid": True}
    figure = canvas.figure(traces, x, y, 90 + 28 * len(shown), annotations=labels)
    figure["layout"]["_narrow"] = {"height": 90 + 36 * len(shown)}
    reading = "The heaviest kernels, each an arrow from before (the ring) to after. Left is faster."
    return Chart("Time of each kernel", reading, command, {(): figure}, wide=True)


def _roofline(entries: list[Entry], after: Analysis, gate: Gate, command: str) -> Chart:
    views: dict[tuple[str, ...], Figure] = {}
    for level in LEVELS if after.ceilings else ():
        moves = [
            (key, entry, start, end)
            for key, entry in enumerate(entries)
            if entry.old and (start := kernel_charts.place_of(entry.old, level))
            if entry.new and (end := kernel_charts.place_of(entry.new, level))
        ][: 2 * _ARROWS]
        if moves:
            pipes = [kernel.placement.pipe for _, entry, *_ in moves for kernel in (entry.old, entry.new) if kernel]
            roofs = kernel_charts.roof_lines(after.ceilings[0], level, {pipe: "muted" for pipe in pipes if pipe})
            traces = [trace for move in moves for trace in _move(*move, _colour(move[1], gate))]
            named = [(entry.old, math.log10(x), math.log10(y)) for _, entry, (x, y), _ in moves if entry.old]
            labels = [x | {"xshift": 5, "yshift": -1} for x in kernel_charts.point_labels(named, 0.5, 0.2)]
            views[LEVEL_NAMES[level],] = roofline(*roofs, traces, LEVEL_NAMES[level], labels)
    reading = "Arrows run from before to after: up is a higher rate, right is less traffic for each operation."
    return Chart("", reading, command, views, ("Memory level",), wide=True)


def _move(key: int, entry: Entry, start: tuple[float, float], end: tuple[float, float], colour: str) -> list[Json]:
    """A ring and an arrow; a dot alone where the move is too short to have a direction."""
    common = {"type": "scatter", "mode": "markers", "hovertext": _tip(entry)}

    def mark(place: tuple[float, float], symbol: str) -> Json:
        marker = {"color": colour, "symbol": symbol, "size": 8}
        return common | {"x": [place[0]], "y": [place[1]], "customdata": [key], "marker": marker}

    if math.hypot(math.log10(end[0] / start[0]), math.log10(end[1] / start[1])) < _SHORTEST_ARROW:
        return [mark(end, "circle")]
    head = {"color": colour, "symbol": "arrow", "size": 12, "angleref": "previous"}
    shaft = {"mode": "lines+markers", "x": [start[0], end[0]], "y": [start[1], end[1]], "customdata": [key, key]}
    return [mark(start, "circle-open"), common | shaft | {"line": {"color": colour, "width": 1.5}, "marker": head}]
