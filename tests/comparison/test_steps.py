"""The profile gate on programs that loop."""

from pathlib import Path

import numpy as np
import pytest

import gpuprobe
from benchmarks.profile.gate import simulate
from gpuprobe.comparison.before_after import Side, before_after
from gpuprobe.model.profile import Intervals, Kernel, ObservedLoop, ProfileDocument, Timeline
from gpuprobe.roofline.analysis import analyse
from tests.reports.made_up import GPU, saved
from tests.roofline.made_up import EVERY_LAUNCH

STEP = [("gemm", 400), ("attn", 200), ("norm", 50), ("gelu", 30), ("adam", 100)]
INIT = [("init", 2000)]


def run(launches, quiet_us=None, gap_us=5, seed=0, **fields):
    """Launches are names with microseconds. One without a name is idle time."""
    random, names, rows, now_ns = np.random.default_rng(seed), {}, [], 0
    for name, duration_us in launches:
        duration_ns = int(1000 * duration_us * random.normal(1, 0.004))
        rows += [(now_ns, duration_ns, names.setdefault(name, len(names)))] if name else []
        now_ns += duration_ns + 1000 * gap_us
    start_ns, duration_ns, what = np.array(rows).T
    kernels = [
        Kernel(name=name, calls=int((what == at).sum()), time_s=duration_ns[what == at].sum() / 1e9)
        for name, at in names.items()
    ]
    timeline = Timeline(launches=Intervals.of(start_ns=start_ns, duration_ns=duration_ns, what=what))
    loops = [ObservedLoop(quiet_step_s=[time_us / 1e6 for time_us in quiet_us])] if quiet_us is not None else []
    fields = {"kernels": kernels, "timeline": timeline, "loops": loops, "devices": [GPU]} | fields
    return ProfileDocument(collector="cupti", **fields)


def scaled(name, factor):
    return [(own, time_us * (factor if own == name else 1)) for own, time_us in STEP]


def varying(lengths, factor=1.0):
    return [launch for length in lengths for launch in (("attn", factor * length), ("norm", 20))]


def gated(old, new, **options):
    new = new if isinstance(new, ProfileDocument) else run(new, seed=1)
    old = old if isinstance(old, ProfileDocument) else run(old)
    sides = Side("old", old, analyse(old)), Side("new", new, analyse(new))
    return before_after(*sides, fail_on=0.05, **options).gate


LENGTHS = np.random.default_rng(0).uniform(300, 600, 20).tolist()
UNCHANGED = {
    "fewer steps": (INIT + STEP * 20, INIT + STEP * 10),
    "fewer steps, with no timeline": (run(INIT + STEP * 20, timeline=None), run(INIT + STEP * 10, timeline=None)),
    "one slow call": (STEP * 20, STEP * 9 + scaled("gelu", 9) + STEP * 10),
    "a slower start": (INIT + STEP * 10, [("init", 9000), ("", 50000), *scaled("gemm", 4), *STEP * 10]),
    "a tiny kernel": ([*STEP, ("tick", 2)] * 10, [*STEP, ("tick", 4)] * 10),
    "a tiny kernel in every other step": (STEP * 20, [*STEP, *STEP, ("log", 2)] * 10),
    "a light kernel wanders": (STEP * 10, scaled("gelu", 1.06) * 10),
    "a kernel is gone": (STEP * 10, STEP[:-1] * 10),
    "growing steps, and more of them": (varying(range(300, 500, 20)), varying(range(300, 700, 20))),
    "other random lengths": (varying(LENGTHS[:10]), varying(LENGTHS[10:])),
    "a slower profiler": (STEP * 10, run(STEP * 10, gap_us=40)),
    "only one was timed quietly": (run(STEP * 10, [810] * 20), [*STEP, ("", 900)] * 10),
}
SLOWER = {
    "fewer steps with more in each": (INIT + STEP * 20, INIT + [*STEP, ("extra", 300)] * 10),
    "twice the layers": ((STEP[:4] * 2 + STEP[4:]) * 10, (STEP[:4] * 4 + STEP[4:]) * 10),
    "a light kernel, by a tenth": (STEP * 10, scaled("gelu", 1.1) * 10),
    "a heavy kernel, by as much as a light one wanders": (STEP * 10, scaled("attn", 1.06) * 10),
    "every other call": (STEP * 10, (STEP + scaled("gemm", 1.8)) * 5),
    "every third call": (STEP * 15, (STEP * 2 + scaled("gemm", 1.8)) * 5),
    "calls of varying length": (varying(LENGTHS), varying(LENGTHS, 1.1)),
    "one kernel, behind a gain in another": (STEP * 10, [*scaled("gemm", 0.8)[:2], ("norm", 60), *STEP[3:]] * 10),
    "a wait in each traced step": (STEP * 10, [*STEP, ("", 400)] * 10),
    "idle time in quiet steps": (run(STEP * 10, [810, 812] * 10), run(STEP * 10, [890, 893] * 10)),
    "the lesser of two loops": ([("a", 500)] * 20 + [("b", 100)] * 20, [("a", 500)] * 20 + [("b", 150)] * 20),
    "a crash half way": (STEP * 20, run(STEP * 10, complete=False)),
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_what_is_no_loss_passes(name):
    gate = gated(*UNCHANGED[name])
    assert not gate.failed, gate.examination.faults


@pytest.mark.parametrize("name", SLOWER)
def test_a_loss_fails(name):
    assert gated(*SLOWER[name]).failed


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a kernel is gone", "adam (gone)"),
        ("a slower start", "init (outside the step)"),
        ("a light kernel wanders", "gelu (too slight to gate)"),
        ("a slower profiler", "longer gaps"),
        ("only one was timed quietly", "idle time"),
    ],
)
def test_what_was_not_examined_is_named(name, words):
    assert words in "; ".join(gated(*UNCHANGED[name]).examination.unexamined)


def test_a_given_least_share_gates_a_slight_change_too():
    assert gated(*UNCHANGED["a light kernel wanders"], least_share=0).failed


def test_a_lost_gpu_fails():
    both = run(STEP * 10, timeline=None, devices=[GPU, GPU])
    both.kernels += [kernel.model_copy(update={"device": 1}) for kernel in both.kernels]
    assert gated(both, run(STEP * 10, timeline=None)).faults == ["kernels ran on 1 of the old run's 2 GPUs"]


def test_as_many_more_steps_as_it_says_do_settle_it(cli):
    def noisy(count, seed):
        return run(varying(np.random.default_rng(seed).normal(500, 30, count)))

    paths = [saved(noisy(12, seed), Path(f"{seed}.json")) for seed in (1, 2)]
    outcome = cli("compare", *paths, "--fail-on", "5%")
    more = int(" ".join(outcome.out.split()).partition("About ")[2].partition(" more steps")[0])
    assert outcome.code == 0 and more < 100
    assert gated(noisy(12 + more, 1), noisy(12 + more, 2)).changes[0].noise < 0.06


def test_a_recorded_gpt_cut_to_ten_steps_passes():
    whole = gpuprobe.load(EVERY_LAUNCH).document
    launches = whole.timeline.launches
    half = launches.take(np.arange(launches.rows // 2))
    calls, times_ns = (np.bincount(half["what"], each, len(whole.kernels)) for each in (None, half["duration_ns"]))
    used, what = np.unique(half["what"], return_inverse=True)
    cut = whole.model_copy(
        update={
            "kernels": [
                whole.kernels[at].model_copy(update={"calls": int(calls[at]), "time_s": times_ns[at] / 1e9})
                for at in used
            ],
            "timeline": whole.timeline.model_copy(update={"launches": half.replaced(what=what)}),
        }
    )
    assert (gated(whole, cut).failed, gated(cut, whole).failed) == (False, False)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *((name, 0) for name in ("fewer_steps", "one_outlier", "tiny_kernel_once")),
        *((name, 1) for name in ("fewer_steps_slower", "work_doubled", "half_the_calls_slow", "varying_length_slower")),
    ],
)
def test_traces_of_known_changes(cli, shared, name, code):
    old, new = (shared(f"cases/gate/{name}.{side}.json.gz") for side in ("old", "new"))
    assert cli("compare", old, new, "--fail-on", "5%", "-o", "gate.md").code == code


@pytest.mark.slow
def test_a_short_simulation_has_no_false_alarm_and_no_miss():
    assert simulate(24) == (0, 0)


def held_up(quiet_ms, traced_ms, latency_us):
    """Of 100 launches a step, which all find the GPU idle."""
    launches = [(f"k{number}", 10) for number in range(100)] * 10
    document = run(launches, [1e3 * quiet_ms * (1 + step % 5 / 100) for step in range(60)], round(10 * traced_ms) - 10)
    rows = document.timeline.launches
    document.timeline.launches = rows.replaced(queued_ns=rows["start_ns"] - round(1e3 * latency_us))
    return document


# The first three are the medians of unchanged programs on one virtual machine.
@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ((9.6, 12.3, 9.85), (16.0, 19.6, 12.6), "too noisy to tell"),
        ((7.6, 9.3, 9.25), (12.0, 9.1, 9.4), "too noisy to tell"),
        ((7.6, 14.0, 11.3), (13.1, 13.5, 10.9), "too noisy to tell"),
        ((16.0, 19.6, 12.6), (9.6, 12.3, 9.85), "too noisy to tell"),
        ((9.6, 12.3, 9.85), (16.0, 18.7, 9.9), "worse"),
        ((9.6, 12.3, 9.85), (30.0, 34.0, 12.6), "worse"),
        ((16.0, 18.7, 9.9), (9.6, 12.3, 9.85), "better"),
    ],
)
def test_a_slower_host_is_told_from_a_slower_program(old, new, outcome):
    gate = gated(held_up(*old), held_up(*new))
    assert next(change for change in gate.changes if change.label == "Step").outcome(0.05) == outcome
    assert outcome != "too noisy to tell" or "another speed" in "".join(gate.examination.unexamined)
