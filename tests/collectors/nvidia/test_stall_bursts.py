"""The tracer's bursts of PC sampling, over a stand-in that plays back a GPU's samples."""

import re
from pathlib import Path

import numpy as np
import pytest

from gpuprobe.api.profile.measure import measure
from gpuprobe.roofline.stalls import line_of
from tests.collectors.nvidia import planted

pytestmark = pytest.mark.slow

GATHER, CURVE = "_Z6gatherPfPKfS1_PKi", "_Z11gamma_curvePfPKf"
LOOP = f"""
load_module(open("planted.cubin", "rb").read())
for _ in range(40):
    launch("{GATHER}", 9000); launch("{CURVE}", 5000); launch("other", 1000)
"""
GRAPH = f"""
load_module(open("planted.cubin", "rb").read())
def step():
    launch("{GATHER}", 9000); launch("{CURVE}", 5000)
step()
with capture():
    step()
for _ in range(40):
    launch_graph()
"""


@pytest.fixture
def samples(backend, cli, monkeypatch):
    """The total of each CUDA kernel."""
    files, totals = planted.files(), {}
    notes, cubin = files["1-1.notes"].decode(), files[planted.CUDA_CUBIN]
    reasons = dict(re.findall(r"stall_reason (\d+) (\w+)", notes))
    names = dict(re.findall(r"stall_function 1 (\d+) \d+ (_Z\w+)", notes))
    with Path("samples").open("w") as file:
        for function, offset, reason, count in np.frombuffer(files["1-1.1.stalls"], "<u4").reshape(-1, 4).tolist():
            if name := names.get(str(function)):
                print(len(cubin), name, offset, reasons[str(reason)], count, file=file)
                totals[name] = totals.get(name, 0) + count
    Path("planted.cubin").write_bytes(cubin)
    monkeypatch.setenv("STANDIN_SAMPLES", str(Path("samples").absolute()))
    return totals


def test_one_run_gives_every_sample_and_the_guilty_lines(profile, samples):
    outcome = profile(LOOP)
    gather, curve, other = sorted(outcome.kernels, key=lambda kernel: -kernel.time_s)
    assert (gather.stalls.samples, curve.stalls.samples, other.stalls) == (samples[GATHER], samples[CURVE], None)
    assert (line_of(gather, "uncoalesced").line, line_of(curve, "accidental-fp64").line) == (12, 54)
    assert "no-stalls" not in outcome.notices and gather.work


def test_a_graph_has_stalls(profile, samples):
    outcome = profile(GRAPH)
    assert line_of(max(outcome.kernels, key=lambda kernel: kernel.time_s), "uncoalesced").line == 12
    assert "no-stalls" not in outcome.notices and outcome.document.collector == "sampling"


def test_a_cupti_that_cannot_leave_the_samplers_standby_still_times_and_counts(profile, samples, monkeypatch):
    monkeypatch.setenv("STANDIN_NEWER", "1")
    outcome = profile(LOOP)
    gather = max(outcome.kernels, key=lambda kernel: kernel.time_s)
    assert (gather.stalls.samples, gather.method) == (samples[GATHER], "sampled")
    assert not {"no-stalls", "counters-failed"} & outcome.notices.keys()


def test_a_graph_whose_module_was_never_launched_directly_gets_a_notice(profile, samples):
    outcome = profile(GRAPH.replace("step()\nwith", "with"))
    assert (
        not any(kernel.stalls for kernel in outcome.kernels) and "could not tell" in outcome.notices["no-stalls"].text
    )


def test_a_kernel_that_first_runs_after_an_inner_loops_phases_has_its_lines(profile, samples):
    outcome = profile(LOOP.replace(f'launch("{GATHER}", 9000);', f'[launch("{GATHER}", 90) for _ in range(12)];'))
    assert line_of(max(outcome.kernels, key=lambda kernel: kernel.time_s), "accidental-fp64").line == 54
    assert "no-stalls" not in outcome.notices


@pytest.mark.parametrize("collector", ["auto", "sampling"])
def test_the_sampler_is_never_enabled_beside_another_user_of_the_counters(profile, samples, monkeypatch, collector):
    monkeypatch.setenv("STANDIN_BUSY", "1")
    outcome = profile(GRAPH, "--collector", collector)
    assert sum(kernel.calls for kernel in outcome.kernels) == 82
    assert any("holds the GPU's counters" in notice.text for notice in outcome.notices.values())


def test_a_run_is_incomplete_if_cupti_ends_without_a_word(profile, samples, monkeypatch):
    monkeypatch.setenv("STANDIN_OVERTAKEN", "1")
    outcome = profile(LOOP)
    assert not outcome.document.complete and "ended itself" in outcome.notices["incomplete"].text


def test_an_overflow_costs_a_notice_and_not_the_run(profile, samples, monkeypatch):
    monkeypatch.setenv("STANDIN_OVERFLOW", "1")
    outcome = profile(LOOP)
    assert outcome.code == 0 and "only partly sampled" in outcome.notices["no-stalls"].text
    assert sum(kernel.calls for kernel in outcome.kernels) == 120


@pytest.mark.own_process
def test_measure_adds_up_its_kernels_stalls_though_they_were_loaded_before(samples):
    import standin_cuda

    standin_cuda.load_module(Path("planted.cubin").read_bytes())

    def both():
        standin_cuda.launch(GATHER, 900), standin_cuda.launch(CURVE, 500)

    for _ in range(2):
        (row,) = measure(both, counters=True, repeats=2).document.kernels
        assert row.stalls.samples == samples[GATHER] + samples[CURVE]
        assert [line.line for line in row.stalls.lines[:2]] == [12, 54]
        assert row.stalls.lines[max(row.stalls.code, key=lambda each: each.samples).line].line == 12
