import json
import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
# One name and shape, and three amounts of work.
LAUNCHES = [["gemm", 20, 2000], ["gemm", 130, 13000], ["add", 40, 4000], ["gemm", 60, 6000], ["gemm", 20, 2000]] * 6
LOOP = f"run_number()\nfor name, microseconds, size in {LAUNCHES}: launch(name, microseconds, size)"


def read_bytes(outcome):
    totals = {}
    for kernel in outcome.kernels:
        if kernel.work:
            totals[kernel.name] = totals.get(kernel.name, 0) + kernel.counted_calls * kernel.work.dram_read_bytes
    return totals


def test_launches_of_one_shape_are_counted_apart(profile):
    outcome = profile(LOOP)
    assert (outcome.code, outcome.runs, outcome.document.collector) == (0, 2, "cupti")
    assert "a second time" in outcome.err
    assert read_bytes(outcome) == {"gemm": 6 * 23000, "add": 6 * 4000}
    assert sum(kernel.calls * kernel.work.tensor_ops for kernel in outcome.kernels) == 100 * 6 * 23000
    assert "different-run" not in outcome.notices


def test_only_tensor_kernels_pay_for_tensor_passes(profile):
    outcome = profile(f"{LOOP}; launch('dmma', size=7)", "--collector", "cupti")
    kernels = {kernel.name: kernel for kernel in outcome.kernels}
    assert [name for name in kernels if "tensor_src_bf16" in " ".join(kernels[name].counters)] == ["gemm"]
    assert (kernels["add"].work.tensor_ops, kernels["dmma"].work.tensor_ops) == (0, 70)


def test_a_tensor_kernel_that_runs_once_is_counted_in_full(profile):
    assert profile("launch('gemm', size=7)").kernels[0].work.tensor_ops == 700


def test_a_counter_that_the_chip_lacks_is_unknown_and_the_rest_are_counted(profile, monkeypatch):
    monkeypatch.setenv("STANDIN_LACKS", "l1tex__t_bytes")
    work = profile("launch('k', size=64)").kernels[0].work
    assert (work.l1_bytes, work.dram_bytes, work.flops["fp32"]) == (None, 64, 128)


def test_arguments_that_never_repeat_fall_back_to_durations(profile):
    source = "for n in range(40): launch('step', (30, 300)[n % 2] + n % 3, size=(10**6, 10**7)[n % 2] + n)"
    outcome = profile(source, "--collector", "cupti")
    assert [kernel.calls for kernel in outcome.kernels] == [20, 20]
    assert read_bytes(outcome)["step"] == pytest.approx(20 * 11e6, rel=1e-4)


def test_times_come_from_the_first_run(profile):
    outcome = profile("run = run_number(); launch('k', 100 if run == 1 else 120)")
    assert (outcome.kernels[0].time_s, outcome.kernels[0].counted_calls) == (100e-6, 1)


GRAPH = """
    with capture():
        launch("gemm", 30, 300); launch("add", 10, 100); launch("gemm", 90, 900)
    launch("add", 10, 100)
    for _ in range(4):
        launch_graph()
"""


def test_a_graphs_kernels_take_the_counters_of_their_direct_launches(profile):
    outcome = profile(GRAPH)
    assert read_bytes(outcome) == {"add": 5 * 100}
    assert "--collector ncu" in outcome.notices["graphs"].remedy


def test_ncu_counts_kernels_that_run_only_in_a_graph(profile, ncu, monkeypatch):
    launches = [["add", 10, 100], *[["gemm", 30, 300], ["add", 10, 100], ["gemm", 90, 900]] * 4]
    monkeypatch.setenv("STANDIN_NCU_LAUNCHES", json.dumps(launches))
    outcome = profile(GRAPH)
    assert (outcome.document.collector, read_bytes(outcome)) == ("ncu", {"gemm": 4 * 1200, "add": 5 * 100})


def test_a_kernel_is_not_charged_for_writes_that_others_left_in_l2(profile):
    loads, stores = profile("launch('loads', size=6400); launch('stores', size=6400)").kernels
    assert (loads.work.dram_write_bytes, stores.work.dram_write_bytes, stores.work.dram_bytes) == (0, 6400, 12800)


def test_a_tensor_kernel_that_was_slower_when_timed_had_a_lower_clock(profile):
    source = "slow = run_number() == 1\nfor name in ('gemm', 'add'): launch(name, 500 if slow else 400)"
    assert [kernel.clock_hz for kernel in profile(source).kernels] == pytest.approx([0.8 * 1.7e9, 1.7e9])


def test_ranks_that_share_a_gpu_stay_apart_and_are_each_counted(profile):
    source = """
        for rank in range(2):
            if not os.fork():
                os.environ["RANK"] = str(rank); initialise(); launch("k", 50 + 200 * rank, size=1 + rank); os._exit(0)
            os.wait()
    """
    outcome = profile(source, initialise=False)
    assert [device.rank for device in outcome.document.devices] == [0, 1]
    assert [kernel.work.dram_bytes for kernel in outcome.kernels] == [1, 2]


def test_communication_is_timed_and_never_replayed(profile):
    source = """
        launch("ncclDevKernel_AllReduce", 500); launch("add")
        with capture():
            launch("graphed"); launch("ncclDevKernel_AllGather")
        launch_graph()
    """
    outcome = profile(source, "--watchdog", "2s")
    assert (list(read_bytes(outcome)), len(outcome.kernels)) == (["add"], 4)
    assert "watchdog" not in outcome.notices


def test_the_watchdog_ends_a_hung_pass_and_keeps_the_rest(profile):
    outcome = profile("launch('fine'); launch('hangs'); launch('later')", "--watchdog", "300ms")
    assert (outcome.code, list(read_bytes(outcome)), len(outcome.kernels)) == (0, ["fine"], 3)
    assert "hangs" in outcome.notices["watchdog"].text


def test_the_budget_goes_to_the_heaviest_kernels_even_if_they_come_last(profile):
    outcome = profile("for n in range(1, 21): launch(f'costly{n}', 100 * n)", "--budget", "0.8s")
    counted = read_bytes(outcome)
    assert {"costly20", "costly19"} <= counted.keys()
    assert not {"costly8", "costly9", "costly10"} & counted.keys()
    assert "--budget" in outcome.notices["budget"].remedy


@pytest.mark.parametrize("second", ["launch('k', blocks=9)", "launch('k', 900, size=5)"])
def test_a_second_run_that_differs_is_named_and_not_believed(profile, second):
    outcome = profile(f"launch('same', 40); launch('nccl', 40)\nlaunch('k', 20) if run_number() == 1 else {second}")
    assert list(read_bytes(outcome)) == ["same"]
    assert "20.0%" in outcome.notices["different-run"].text


def test_a_second_run_that_fails_keeps_the_timeline(profile):
    outcome = profile("if run_number() == 2: sys.exit('the folder exists')\nlaunch('k')")
    assert (outcome.code, outcome.kernels[0].calls) == (0, 1)
    assert "the folder exists" in outcome.notices["second-run-failed"].text


def test_a_file_on_standard_input_feeds_both_runs(profile):
    Path("input").write_text("named")
    saved, source = os.dup(0), os.open("input", os.O_RDONLY)
    os.dup2(source, 0)
    try:
        assert read_bytes(profile("launch(sys.stdin.read())")) == {"named": 1000}
    finally:
        os.dup2(saved, 0), os.close(saved), os.close(source)


@pytest.mark.parametrize(
    ("variable", "notice", "remedy"),
    [("DENIED", "no-permission", "NVreg_RestrictProfilingToAdminUsers=0"), ("BUSY", "counters-busy", "dcgmi")],
)
def test_without_counters_there_is_one_run_and_a_fix(profile, monkeypatch, variable, notice, remedy):
    monkeypatch.setenv(f"STANDIN_{variable}", "1")
    outcome = profile(LOOP)
    assert (outcome.code, outcome.runs, len(outcome.kernels)) == (0, 1, 4)
    assert remedy in outcome.notices[notice].remedy


def test_a_running_job_is_counted_in_place_when_asked(profile):
    source = """
        run_number()
        while not os.path.exists("out.html"):
            launch("gemm", 20, 2000); launch("gemm", 90, 9000); time.sleep(0.01)
    """
    outcome = profile(source, "--duration", "0.7s", "--collector", "cupti")
    assert (outcome.code, outcome.runs) == (0, 1)
    assert [kernel.work.dram_read_bytes for kernel in outcome.kernels] == [2000, 9000]


def test_useful_work_stands_beside_executed(profile):
    (kernel,) = profile("launch('k', size=4000)", "--work", "k:bytes=1000").kernels
    assert (kernel.work.dram_bytes, kernel.useful.dram_bytes) == (4000, 1000)


def ncu_calls():
    return [json.loads(line) for line in Path("ncu-calls.jsonl").read_text().splitlines()]


def test_ncu_numbers_launches_by_name_whatever_their_grid(profile, ncu, monkeypatch):
    launches = [["k", 90, 900, 4096], ["k", 10, 100, 64]] * 3
    monkeypatch.setenv("STANDIN_NCU_LAUNCHES", json.dumps(launches))
    outcome = profile(f"for arguments in {launches}: launch(*arguments)", "--collector", "ncu")
    assert read_bytes(outcome) == {"k": 3000}


def test_ncu_gives_the_same_totals_and_leaves_the_clocks_alone(profile, ncu, monkeypatch):
    monkeypatch.setenv("STANDIN_NCU_LAUNCHES", json.dumps([*LAUNCHES, ["ncclKernel", 9, 9]]))
    outcome = profile(LOOP + "\nlaunch('ncclKernel')", "--collector", "ncu")
    assert (outcome.document.collector, read_bytes(outcome)) == ("ncu", {"gemm": 6 * 23000, "add": 6 * 4000})
    (options,) = ncu_calls()
    assert options["--clock-control"] == options["--cache-control"] == "none"
    assert "nccl" not in options["--kernel-id"]


def test_empty_replays_are_not_blamed_on_the_program(profile, monkeypatch):
    monkeypatch.setenv("STANDIN_NO_REPLAY", "1")
    outcome = profile(LOOP, "--collector", "cupti")
    assert "replays gave no counters" in outcome.notices["counters-failed"].text
    assert "different-run" not in outcome.notices


def test_ncu_takes_the_place_of_empty_replays(profile, ncu, monkeypatch):
    monkeypatch.setenv("STANDIN_NO_REPLAY", "1")
    monkeypatch.setenv("STANDIN_NCU_LAUNCHES", json.dumps(LAUNCHES))
    outcome = profile(LOOP)
    assert (outcome.document.collector, read_bytes(outcome)) == ("ncu", {"gemm": 6 * 23000, "add": 6 * 4000})


def test_a_run_that_cupti_left_is_incomplete(profile):
    outcome = profile("launch('k'); launch('k'); library.standin_fail(True); launch('k')", "--collector", "none")
    assert not outcome.document.complete
    assert "later launches are neither timed nor counted" in outcome.notices["incomplete"].text


def test_without_a_compiler_ncu_takes_over_and_says_so(profile, ncu, no_compiler, monkeypatch):
    monkeypatch.setenv("STANDIN_NCU_LAUNCHES", json.dumps([*LAUNCHES, ["NCCLKernel", 9, 9]]))
    outcome = profile(LOOP)
    assert read_bytes(outcome) == {"gemm": 6 * 23000, "add": 6 * 4000}
    assert len(outcome.kernels) == 4
    assert outcome.document.timeline.serialised
    assert "No C compiler" in outcome.notices["no-timeline"].text
    assert all(options["--clock-control"] == "none" for options in ncu_calls())


def test_without_a_compiler_or_ncu_nothing_runs(profile, no_compiler):
    outcome = profile(LOOP)
    assert (outcome.code, outcome.runs) == (3, None)
    assert "Install gcc" in outcome.err


def test_cupti_finds_its_companions_in_a_folder_that_is_on_no_path(profile, standin, monkeypatch, tmp_path):
    (wheel := tmp_path / "wheel").mkdir()
    (wheel / standin.name).symlink_to(standin)
    for name in ("libnvperf_host.so", "libnvperf_target.so"):
        command = ["cc", "-shared", f"-Wl,-soname,{name}", "-x", "c", "/dev/null", "-o", wheel / name]
        subprocess.run(command, check=True)
    monkeypatch.setattr("gpuprobe.collectors.nvidia.tracer.find_cupti", lambda *_: wheel / standin.name)
    monkeypatch.setenv("STANDIN_LIBRARY", str(wheel / standin.name))
    program = "import ctypes; launch('k'); [ctypes.CDLL(f'libnvperf_{part}.so') for part in ('host', 'target')]"
    assert profile(program, "--collector", "none").code == 0
