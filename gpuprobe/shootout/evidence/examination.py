"""A profile of some further calls of an entry, cut down to what explains its time."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuprobe.counters.nvidia.metric_sets import DURATION
from gpuprobe.model.document import Notice
from gpuprobe.model.profile import Kernel
from gpuprobe.model.profile.places import Excerpt
from gpuprobe.model.profile.stalls import Stalls
from gpuprobe.model.shootout import Entry, Examination
from gpuprobe.shootout.evidence.generated import by_origin

# Notices that hold for the whole machine, so that no other contender need be tried.
NO_COUNTERS = ("no-permission", "no-counters", "counters-busy")

_MOST_LINES, _MOST_INSTRUCTIONS = 16, 16
_LONGEST_LINE = 200  # characters
_OF_COUNTING = (*NO_COUNTERS, "counters-failed", "other-profiler", "graphs", "budget", "partly-counted", "no-stalls")


def examination_of(entry: Entry, row: Kernel, notices: Sequence[Notice], files: Mapping[str, str]) -> Examination:
    """`row` is `measure`'s. `files` are the texts of the contender's and of those that its framework wrote, by name."""
    timed = entry.launch and (entry.kernel, entry.launch.grid, entry.launch.block)
    if timed and row.launch.grid and (row.name, row.launch.grid, row.launch.block) != timed:
        return Examination(missing="It launched another kernel than the one that was timed.")
    counted = row.work is not None and row.work.origin == "counted"
    stalls = _brief(by_origin(row.stalls, files), files) if row.stalls and row.stalls.samples else None
    troubles = " ".join(dict.fromkeys(notice.text for notice in notices if notice.id in _OF_COUNTING))
    return Examination(
        time_s=row.time_s / row.calls if row.time_s else None,
        counted_s=row.counters.get(DURATION) or None,
        clock_hz=row.clock_hz,
        work=row.work if counted else None,
        evidence=row.evidence,
        stalls=stalls,
        missing="" if counted and stalls else troubles or "The profiler gave no figures, and no reason.",
    )


def _brief(stalls: Stalls, files: Mapping[str, str]) -> Stalls:
    """The most sampled lines and instructions, and the line that is likeliest to have each fault."""
    everything = range(len(stalls.lines))
    faults = {fault for line in stalls.lines for fault in line.faults}
    kept = {at for at in everything[:_MOST_LINES] if stalls.lines[at].samples}
    kept |= {max(everything, key=lambda at: stalls.lines[at].faults.get(fault, 0)) for fault in faults}
    positions = {old: new for new, old in enumerate(sorted(kept))}
    lines = [stalls.lines[at] for at in positions]
    hottest = sorted(stalls.code, key=lambda each: -each.samples)[:_MOST_INSTRUCTIONS]
    code = [each.renumbered(positions) for each in sorted(hottest, key=lambda each: each.offset) if each.samples]
    texts = {(each.file, at): text for each in stalls.sources for at, text in enumerate(each.lines, each.first_line)}
    # A compiler that was handed text, or ran on another machine, names a file that is not there.
    for file in {line.file for line in lines if line.file and Path(line.file).name in files}:
        if not any(each.file == file for each in stalls.sources):
            written = files[Path(file).name].split("\n")
            texts |= {(file, at): text.rstrip()[:_LONGEST_LINE] for at, text in enumerate(written, 1)}
    quoted = [
        Excerpt(file=line.file, first_line=line.line, lines=[texts[line.file, line.line]])
        for line in lines
        if line.file and line.line and (line.file, line.line) in texts
    ]
    return stalls.model_copy(update={"lines": lines, "code": code, "sources": quoted})
