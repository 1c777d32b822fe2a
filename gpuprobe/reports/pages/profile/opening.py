"""A profile's first screen: the step, and what to fix."""

from collections import defaultdict

from gpuprobe.model.profile import ProfileDocument
from gpuprobe.phrases import listed, plural
from gpuprobe.reports.page import Advice, Ranking, Tile
from gpuprobe.reports.pages.profile.lines import Sources, line_name
from gpuprobe.reports.pages.profile.words import gpu_names, share_text
from gpuprobe.roofline.conclusions import Analysis, Fix
from gpuprobe.roofline.timeline.steady import Step
from gpuprobe.units import percent, quantity

_MOST_FIXES = 100
_MOST_OTHER_LINES = 3


def slowest_step(analysis: Analysis) -> Step | None:
    return max(analysis.steps, key=lambda step: step.step_s or 0, default=None)


def period_of(analysis: Analysis) -> str:
    return "a step" if any(step.repeats for step in analysis.steps) else "the run"


def step_note(analysis: Analysis) -> str:
    """Where the step's time comes from."""
    step = slowest_step(analysis)
    if step is None or not step.step_s:
        return ""
    found = f"Found by {step.found_by}" if step.repeats else f"{step.no_step}, so figures are of the whole run"
    timed = "timed without tracing" if step.true_time else "timed under tracing, which lengthens gaps"
    return f"{found}; {timed}." + (
        f" Start-up, {quantity(step.startup_s, 's')}, is left out." if step.startup_s else ""
    )


def kernel_fixes(analysis: Analysis) -> dict[int, list[tuple[Fix, float]]]:
    """The fixes that cover each kernel, with its part in their gains."""
    found = defaultdict[int, list[tuple[Fix, float]]](list)
    for fix in analysis.fixes:
        for kernel, gain_s in zip(fix.kernels, fix.kernel_gains_s, strict=False):
            found[kernel].append((fix, gain_s))
    return found


def kernel_gains(analysis: Analysis) -> dict[int, float]:
    """So that a table's column and a tile agree with the list."""
    return {kernel: sum(gain_s for _, gain_s in fixes) for kernel, fixes in kernel_fixes(analysis).items()}


def tiles(document: ProfileDocument, analysis: Analysis) -> list[Tile]:
    step = slowest_step(analysis)
    if step is None or not analysis.kernel_time_s:
        return []
    found = _step_tiles(step, gpu_names(document)[step.device] * (len(analysis.steps) > 1), document)
    if not step.step_s:
        calls = sum(kernel.kernel.calls for kernel in analysis.kernels)
        found.insert(0, Tile("Kernel time", quantity(analysis.kernel_time_s, "s"), plural(calls, "call")))
    if gain_s := sum(kernel_gains(analysis).values()):
        note = f"in {period_of(analysis)}" + ", over all GPUs" * (len(analysis.steps) > 1)
        found.append(Tile("Kernels could gain", quantity(gain_s, "s"), note))
    share, modelled = analysis.counted_share or 0, analysis.modelled_share or 0
    if modelled and not share:
        return [*found, Tile("Work modelled", percent(modelled), "none counted", modelled)]
    note = f"of kernel time; {percent(modelled)} modelled or declared" if modelled >= 0.005 else "of kernel time"
    return [*found, Tile("Work counted", percent(share), note, share)]


def _step_tiles(step: Step, slowest: str, document: ProfileDocument) -> list[Tile]:
    found = []
    if step.step_s:
        how = f"{plural(step.steps or step.examined, 'step')}, {'untraced' if step.true_time else 'under tracing'}"
        note = (how if step.repeats else step.no_step.lower()) + f"; of {slowest}, the slowest" * bool(slowest)
        found.append(Tile("Step" if step.repeats else "Run", quantity(step.step_s, "s"), note))
    if step.step_s and step.busy_s is not None:
        busy = step.busy_s / step.step_s
        launches = "1 launch" if round(step.launches) == 1 else f"{step.launches:,.0f} launches"
        found.append(Tile("GPU busy", percent(busy), launches + f" on {slowest}" * bool(slowest), busy))
    # Shapes give no more tensor work than was executed, so the excess is products that stand against the vector peak.
    vector = document.step_flops is None and step.hfu is not None and (step.mfu or 0) > 2 * step.hfu
    mfu = ("Vector MFU", step.mfu, "off the tensor cores") if vector else ("MFU", step.mfu, "useful work, of peak")
    shares = (("HFU", step.hfu, "tensor work, of peak"), mfu)
    found += [Tile(label, share_text(share, int(share < 0.1)), note, share) for label, share, note in shares if share]
    return found + [Tile("Peak memory", quantity(size, "B")) for size in [step.peak_memory_bytes] if size]


def ranking(document: ProfileDocument, analysis: Analysis) -> Ranking:
    sources, whole = Sources(document), period_of(analysis).replace("a step", "the step")
    fixes, several, gpus = analysis.fixes[:_MOST_FIXES], len(analysis.steps) > 1, gpu_names(document)
    return Ranking([_advice(fix, sources, whole, gpus[fix.device] * several) for fix in fixes])


def _advice(fix: Fix, sources: Sources, whole: str, gpu: str) -> Advice:
    place = " in ".join(filter(None, (line_name(fix.file, fix.line), fix.function)))
    low, high = fix.gain_low_s, fix.gain_high_s
    return Advice(
        fix.title + f" on {gpu}" * bool(gpu),
        fix.evidence,
        fix.advice,
        "" if fix.gain_s is None else quantity(fix.gain_s, "s"),
        f"{share_text(fix.share, int(fix.share < 0.1))} of {whole}" if fix.share else "",
        (fix.id,),
        fix.kernels,
        "" if low is None or high is None else f"{quantity(low, 's')} to {quantity(high, 's')}",
        place,
        sources.snippet(fix.file, fix.line),
        _other_lines(fix),
    )


def _other_lines(fix: Fix) -> str:
    named, more = fix.other_lines[:_MOST_OTHER_LINES], len(fix.other_lines) - _MOST_OTHER_LINES
    here = [str(line) for file, line in sorted(named) if file == fix.file]
    names = [
        *here,
        *(line_name(file, line) for file, line in named if file != fix.file),
        *[f"{more:,} more"] * (more > 0),
    ]
    return f"Also at {('line ' if len(here) == 1 else 'lines ') * bool(here)}{listed(names)}." if names else ""
