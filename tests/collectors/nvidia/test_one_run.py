"""A loop is profiled in one run."""

import signal
import statistics
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.collectors.nvidia.access import claim_counters
from gpuprobe.roofline.timeline.steady import steps_of

# Each step keeps the stand-in GPU busy for 20 ms, far longer than its host, so that no time here depends on the host's.
MODEL = """
def step(grow=0):
    launch("embed", 1000, size=1 << 20)
    for layer in range(4):
        use_buffer(layer)
        launch("gemm", 3000, size=8 << 20)
        launch("gemm", 1000, size=2 << 20)
        launch("norm", 250, size=3 << 20, blocks=4096 + grow)
        launch("stores", 250, size=4 << 20)
    launch("adam", 1000, size=5 << 20)
run_number()
launch("initialise", 9000)
"""
STEP_S = 0.020018


def loop(steps, body="step()"):
    return f"{MODEL}for number in range({steps}):\n    {body}\n"


def calls(outcome):
    totals = {}
    for kernel in outcome.kernels:
        totals[kernel.name] = totals.get(kernel.name, 0) + kernel.calls
    return totals


def named(outcome, name):
    return sorted((kernel for kernel in outcome.kernels if kernel.name == name), key=lambda kernel: -kernel.time_s)


def test_twenty_steps_run_once_and_every_kind_is_counted(profile):
    outcome = profile(loop(20))
    assert (outcome.code, outcome.runs, outcome.document.collector) == (0, 1, "sampling")
    large, small = named(outcome, "gemm")
    assert (large.calls, small.calls) == (80, 80)
    assert (large.work.tensor_ops_by_type["bf16"], small.work.tensor_ops) == (800 << 20, 200 << 20)
    assert large.work.dram_read_bytes == pytest.approx(8 << 20, rel=0.002)
    assert large.evidence.utilisation["tensor"] == pytest.approx(0.8)  # though its range lasted longer than it did
    (norm,) = named(outcome, "norm")
    assert (norm.method, norm.work.origin, norm.counted_calls) == ("sampled", "counted", 80)
    assert (norm.work.flops["fp32"], norm.work.l2_bytes, norm.work.tensor_ops) == (6 << 20, 3 << 20, 0)


def test_calls_are_exact_and_the_timeline_does_not_grow(profile):
    short, long = profile(loop(60)), profile(loop(600))
    assert calls(long) == {"initialise": 1, "embed": 600, "gemm": 4800, "norm": 2400, "stores": 2400, "adam": 600}
    assert short.document.timeline.launches.rows == long.document.timeline.launches.rows < 20 * 18
    large = named(long, "gemm")[0]
    assert (large.calls, large.time_s) == (2400, pytest.approx(7.2))
    assert 0 < large.timed_calls < 80


def test_the_step_is_timed_on_the_gpu_in_quiet_steps(profile):
    document = profile(loop(60)).document
    assert statistics.median(document.loops[0].quiet_step_s) == pytest.approx(STEP_S, rel=1e-3)
    (step,) = steps_of(document)
    assert (step.steps, step.launches, step.true_time) == (60, 18, True)
    assert (step.step_s, step.busy_s) == (pytest.approx(STEP_S, rel=1e-3), pytest.approx(0.02, rel=1e-3))


def test_gaps_between_queued_kernels_are_the_programs_even_while_gpuprobe_waits():
    (step,) = steps_of(gpuprobe.load("profile-norms-before").document)
    assert step.traced_s > step.busy_s + 1e-6
    assert step.waits[0].cause == "dispatch"


def test_trace_all_times_every_launch(profile):
    outcome = profile(loop(30), "--trace", "all", "--collector", "none")
    assert outcome.document.timeline.launches.rows == sum(calls(outcome).values()) == 541


@pytest.mark.parametrize(("steps", "reason"), [(8, "too soon"), (2, "no loop")])
def test_a_short_program_gets_an_announced_second_run(profile, steps, reason):
    outcome = profile(loop(steps))
    assert (outcome.runs, reason in outcome.err) == (2, True)
    assert named(outcome, "norm")[0].work.flops["fp32"] == 6 << 20


def test_cupti_still_counts_in_a_second_run(profile):
    outcome = profile(loop(30), "--collector", "cupti")
    assert (outcome.runs, {kernel.method for kernel in outcome.kernels}) == (2, {"replayed"})


def test_steps_that_differ_are_sampled_again_and_their_passes_are_not_mixed(profile):
    outcome = profile("for n in range(60): launch('step', (300, 3000)[n % 2], size=(10**6, 10**7)[n % 2] + n)")
    assert [(kernel.work.dram_read_bytes, kernel.work.flops) for kernel in named(outcome, "step")] == [
        (pytest.approx(1e7, rel=0.01), {}),
        (pytest.approx(1e6, rel=0.01), {}),
    ]


def test_what_ran_outside_the_counted_loop_is_named(profile):
    outcome = profile(loop(50) + 'launch("solve", 400_000)')
    assert (outcome.runs, "--collector cupti" in outcome.notices["not-counted"].remedy) == (1, True)


def test_shapes_that_grow_are_one_kind(profile):
    outcome = profile(loop(100, "step(grow=number)"))
    norm, first_step = named(outcome, "norm")
    assert (norm.calls, first_step.calls, norm.variant, norm.time_s) == (396, 4, "varying shapes", pytest.approx(0.099))
    assert norm.work.flops["fp32"] == pytest.approx(6 << 20, rel=0.01)


def test_kernels_in_a_graph_are_sampled(profile):
    source = f"{MODEL}for _ in range(6): step()\nwith capture(): step()\nfor _ in range(50): launch_graph()"
    outcome = profile(source)
    assert (outcome.runs, outcome.document.loops[0].steps, calls(outcome)["gemm"]) == (1, 50, 8 * 56)
    large = named(outcome, "gemm")[0]
    assert (large.method, large.work.tensor_ops) == ("sampled", pytest.approx(800 << 20, rel=0.002))
    assert named(outcome, "norm")[0].work.tensor_ops == 0
    assert "--collector ncu" in outcome.notices["graphs"].remedy


def test_builds_of_one_name_keep_their_own_counters(profile):
    outcome = profile(
        'for _ in range(24): launch("scale#plain", 500); launch("scale#other", 500, size=7000); launch("end")'
    )
    assert {(kernel.variant, kernel.work.l2_bytes) for kernel in named(outcome, "scale")} == {
        ("build 1", 1000),
        ("build 2", 7000),
    }


def test_two_sizes_that_look_like_an_address_tell_launches_apart(profile):
    wide, wider = (0x7000 << 32) + 4096, (0x7000 << 32) + 8192
    source = f'for n in range(60): launch("gemm", 100, size={wide}); launch("end"); launch("gemm", 120, size={wider})'
    assert [kernel.calls for kernel in named(profile(source, "--collector", "none"), "gemm")] == [60, 60]


@pytest.mark.parametrize(
    ("variable", "notice", "method"),
    [("DENIED", "no-permission", None), ("BUSY", "counters-busy", None), ("OVERFLOW", "counters-failed", "replayed")],
)
def test_a_failed_instrument_costs_a_notice(profile, monkeypatch, variable, notice, method):
    monkeypatch.setenv(f"STANDIN_{variable}", "1")
    outcome = profile(loop(50))
    assert (outcome.code, outcome.runs, calls(outcome)["adam"], notice in outcome.notices) == (0, 1, 50, True)
    assert named(outcome, "norm")[0].method == method
    assert steps_of(outcome.document)[0].step_s == pytest.approx(STEP_S, rel=1e-3)


def test_a_profile_leaves_the_counters_to_one_that_came_first(profile):
    with claim_counters("1" * 32) as first:
        outcome = profile(loop(50))
    assert (first, outcome.code, outcome.runs, calls(outcome)["adam"]) == (True, 0, 1, 50)
    assert "Another profile" in outcome.notices["counters-busy"].text and outcome.document.complete
    assert [kernel.work for kernel in outcome.kernels if kernel.work] == []
    assert named(profile(loop(50)), "norm")[0].method == "sampled"


def test_a_gpu_that_never_idles_does_not_hold_the_program(profile, monkeypatch):
    monkeypatch.setenv("STANDIN_NEVER_IDLE", "1")
    outcome = profile(loop(50), "--watchdog", "50ms")
    assert (outcome.code, outcome.runs, calls(outcome)["adam"], "watchdog" in outcome.notices) == (0, 1, 50, True)


def test_communication_gets_no_pass(profile):
    outcome = profile(loop(24, 'step(); launch("ncclDevKernel_AllReduce", 5000)'))
    assert (outcome.runs, named(outcome, "ncclDevKernel_AllReduce")[0].work) == (1, None)


def test_the_passes_stop_at_their_budget(profile):
    outcome = profile(loop(24, 'step(); launch("costly", 5000)'), "--budget", "150ms")
    assert (outcome.runs, "budget" in outcome.notices) == (1, True)
    assert named(outcome, "costly")[0].work.dram_read_bytes == pytest.approx(1000, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("at", [4, 6, 12, 25, 35, 50])
def test_a_program_that_is_killed_in_any_phase_leaves_its_calls(profile, at):
    outcome = profile(loop(99, f"step(); number == {at} and (time.sleep(0.7), os.kill(os.getpid(), {signal.SIGKILL}))"))
    assert outcome.code == 4
    assert at - 6 <= calls(outcome).get("adam", 0) <= at + 1  # a kernel's record is lost if it had not ended


@pytest.mark.slow
@pytest.mark.parametrize("steps", [7, 8, 12])
def test_a_program_that_ends_while_an_instrument_is_on_ends_well(profile, steps):
    outcome = profile(loop(steps))
    assert (outcome.code, calls(outcome)["adam"], named(outcome, "norm")[0].work.l2_bytes) == (0, steps, 3 << 20)


@pytest.mark.slow
@pytest.mark.parametrize("at", [4, 12, 25])
def test_a_fork_in_any_phase_changes_nothing(profile, at):
    outcome = profile(loop(30, f"step(); number == {at} and (os.fork() or sys.exit()) and os.wait()"))
    assert (outcome.code, outcome.runs, calls(outcome)["adam"]) == (0, 1, 30)


def test_a_long_job_is_reported_while_it_goes_on(profile, monkeypatch):
    monkeypatch.setattr("gpuprobe.collectors.nvidia.first_run._SOON_S", 0.01)
    source = f"""{MODEL}steps = 0
while not os.path.exists("out.html"): step(); steps += 1; time.sleep(0.002)
os.link("out.json", "early.json"); step(); open("steps", "w").write(str(steps + 1))
"""
    outcome = profile(source)
    assert calls(outcome)["adam"] == int(Path("steps").read_text())
    assert (outcome.document.complete, "running" in outcome.notices) == (True, False)
    assert '"running"' in Path("early.json").read_text()
