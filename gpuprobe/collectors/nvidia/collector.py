"""`gpuprobe profile` on NVIDIA: one run, and a second to count where the first could not."""

from dataclasses import replace

from gpuprobe import interrupts
from gpuprobe.collectors.collector import Collection, Context, Request, not_counted
from gpuprobe.collectors.filters import narrow
from gpuprobe.collectors.nvidia.access import EMPTY_REPLAYS, why_no_counters
from gpuprobe.collectors.nvidia.cupti import graph_notices, share_in_graphs
from gpuprobe.collectors.nvidia.first_run import FirstRun, time_with_ncu, trace_program
from gpuprobe.collectors.nvidia.samples import Counting, attach
from gpuprobe.collectors.nvidia.second_run import CounterRun
from gpuprobe.collectors.nvidia.tools import Tools, choose_tools
from gpuprobe.collectors.timeline import Trace
from gpuprobe.errors import InputError
from gpuprobe.model.document import Notice
from gpuprobe.units import percent

_LONG_RUN_S = 600  # a program that ran for longer is not run again unless asked
_MATERIAL_SHARE = 0.05  # of GPU time: with more in graphs, which only ncu counts, ncu is worth its slowness


def _reason_to_run_again(request: Request, first: FirstRun) -> str | None:
    """None where the first run gave all the counters that it can."""
    outcome = first.outcome
    if request.collector not in ("auto", "sampling") or outcome is None:
        return ""
    if outcome.had_time_to_count:
        return None
    if outcome.found_loop:
        return "It ended too soon to be counted in one run, which takes about 20 steps. "
    return "" if request.trace == "all" else "It has no loop of 20 steps, in which one run could count. "


def _count(run: CounterRun, tools: Tools, whole: Trace) -> Counting | Notice:
    request, program, tracer = run.request, run.first, tools.tracer
    if request.collector in ("auto", "sampling") and (request.windowed or program.elapsed_s > _LONG_RUN_S):
        text = "Nothing was counted: a job with a window, or one that runs long, is not disturbed unless you ask."
        how = "runs it again" if request.duration_s is None else "counts in the running job, after the window"
        return Notice(id="not-counted", text=text, remedy=f"--collector cupti {how}.")
    trouble = why_no_counters(tracer, run.context.scratch) if tracer else None
    may_use_ncu = tools.ncu and request.collector in ("auto", "ncu") and request.duration_s is None
    if trouble and not (trouble.id == "counters-failed" and may_use_ncu):
        return trouble
    run.context.checkpoint(run.trace.document)
    if program.status is None:
        return run.in_running_job(run.context.scratch / "timeline")
    prefers_ncu = trouble or tools.counter == "ncu" or (may_use_ncu and share_in_graphs(run.trace) > _MATERIAL_SHARE)
    if tools.ncu and prefers_ncu:
        counting = run.with_ncu(tools.ncu, whole)
        if counting.samples or counting.interrupted or trouble or tools.counter == "ncu":
            return counting
        run.context.announce("ncu counted nothing, so CUPTI counts what runs outside graphs.")
    assert tracer
    counting = run.with_cupti(tracer)
    if tools.ncu and may_use_ncu and not prefers_ncu and EMPTY_REPLAYS in counting.notices:
        return replace(run, reason="CUPTI counted nothing. ").with_ncu(tools.ncu, whole)
    return counting


def _add_counters(collection: Collection, trace: Trace, counting: Counting) -> None:
    attach(trace, counting.samples)
    kernels = trace.document.kernels
    different = [kernels[kind] for kind in counting.expected if not kernels[kind].counted_calls]
    if counting.samples and trace.document.collector != "sampling":
        trace.document.collector = counting.collector
    trace.document.notices += counting.notices
    if counting.collector == "cupti":
        trace.document.notices += graph_notices(trace)
    if counting.interrupted:
        collection.interrupt()
    elif different:
        lost = sum(kernel.time_s or 0 for kernel in different)
        share = percent(lost / (sum(kernel.time_s or 0 for kernel in kernels) or 1), 1)
        text = (
            f"The second run differed from the first: {len(different)} of the chosen launches never came, or did "
            f"other work. They stand for {share} of GPU time, which is not counted."
        )
        remedy = (
            "Fix the program's seeds and autotuning, keep it from resuming at a checkpoint, and give it the GPU alone."
        )
        collection.add_notice(Notice(id="different-run", text=text, remedy=remedy))


def _collect(request: Request, context: Context, tools: Tools) -> Collection:
    if tools.ncu and not tools.tracer:
        first = time_with_ncu(request, context, tools.ncu)
    else:
        first = trace_program(request, context, tools.tracer)
    collection, whole = first.collection, first.trace
    trouble = first.outcome and first.outcome.trouble()
    reason = None if trouble and trouble.id != "counters-failed" else _reason_to_run_again(request, first)
    whole.document.notices += tools.notices
    if first.outcome and reason is None:
        whole.document.notices += [trouble] if trouble else first.outcome.left_out()
    try:
        trace = narrow(whole, request.view)
    except InputError as error:
        collection.fail("no-match", InputError(error.cause, f"{error.remedy} The whole profile is kept."))
        return collection
    collection.document = trace.document
    collection.heed_interrupt()
    if reason is not None and tools.counter and collection.failure is None and context.counts:
        try:
            outcome = _count(CounterRun(request, context, collection.program, trace, reason), tools, whole)
        except (OSError, InputError) as error:
            outcome = not_counted(error)
        collection.add_notice(outcome) if isinstance(outcome, Notice) else _add_counters(collection, trace, outcome)
    return collection


def collect(request: Request, context: Context) -> Collection:
    tools = choose_tools(request, context)
    with interrupts.held():
        collection = _collect(request, context, tools)
        collection.heed_interrupt()
    return collection
