import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpuprobe
from benchmarks.shootout import RAGGED
from gpuprobe.shootout.catalogue import built_in
from gpuprobe.shootout.evidence.examination import NO_COUNTERS
from tests.shootout.conftest import CHEATS, MODEL, REJECTED
from tests.shootout.recorded import reasons_of

pytestmark = pytest.mark.gpu

EXAMPLES = Path(__file__).parents[2] / "examples" / "shootout"
HIGH_ROOFS = "b200"  # roofs measured beside other processes would be too low, and make honest rows suspect
BUILDS = Path(__file__).parents[2] / "builds"
HOPPER_FIELD = ["cuda-cpp", "cute-dsl", "cutile", "gluon", "helion", "tensorrt", "tilelang", "triton", "tvm"]
RAGGED_ROWS = [(name, each.id) for name in dict(RAGGED) for each in built_in(name) if each.id in HOPPER_FIELD]


@pytest.mark.parametrize(
    ("workload", "shape"),
    [("vector-add", "1000003"), ("softmax", "333x1001"), ("gemm", "100x200x136"), ("attention", "2x3x1000x64-causal")],
)
def test_every_installed_contender_is_right_on_a_ragged_shape(workload, shape):
    pytest.importorskip("torch")
    (contest,) = gpuprobe.run_shootout(workload, shapes=[shape], ceilings=HIGH_ROOFS, counters=False).document.contests
    assert contest.ranked
    assert [trial.status for entry in contest.entries for trial in entry.trials if "failed" in trial.status] == []


@pytest.fixture(scope="module")
def ragged():
    """One run for them all. Builds in `builds/` stand in for frameworks that are not installed."""
    pytest.importorskip("torch")
    options = {"builds": BUILDS if BUILDS.is_dir() else None, "ceilings": HIGH_ROOFS, "counters": False}
    shapes = [shape for _, shape in RAGGED]
    return gpuprobe.run_shootout(*dict(RAGGED), shapes=shapes, only=HOPPER_FIELD, budget_s=30, **options).document


@pytest.mark.parametrize(("workload", "name"), RAGGED_ROWS)
def test_every_setting_is_right_over_many_ragged_tiles(ragged, workload, name):
    contests = [contest for contest in ragged.contests if contest.workload == workload]
    entries = [entry for contest in contests for entry in contest.entries if entry.contender == name]
    if all(entry.status.startswith("skipped") for entry in entries):
        pytest.skip(entries[0].status)
    assert [entry.status for entry in entries] == ["ok"] * len(contests)
    assert [trial for entry in entries for trial in entry.trials if "failed" in trial.status] == []


def test_the_examples_are_ranked_with_their_code(nvcc):
    pytest.importorskip("triton")
    result = gpuprobe.run_shootout(contenders=sorted(EXAMPLES.glob("my_*")), only=["cuda-cpp"], ceilings=HIGH_ROOFS)
    ours = [entry for contest in result.document.contests for entry in contest.ranked if "my-" in entry.contender]
    assert len(ours) == 2 and all(entry.code and entry.code.launch.registers for entry in ours)


def test_every_shape_has_its_code_its_counters_and_its_lines(tmp_path):
    """With -rP it prints what counting costs, and the reasons."""
    pytest.importorskip("triton")
    options = {"shapes": ["4096x4096", "4096x16384"], "only": ["cuda-cpp", "triton", "torch"], "budget_s": 0}
    gpuprobe.run_shootout("softmax", **options | {"only": ["cuda-cpp"]}, counters=False)  # measures the roofs
    results = {}
    for counters in (False, True):
        started = time.monotonic()
        results[counters] = gpuprobe.run_shootout("softmax", **options, counters=counters)
        size_bytes = results[counters].save(tmp_path / "r.json").stat().st_size
        print(f"counters={counters}: {time.monotonic() - started:.1f} s, {size_bytes:,} bytes")
    plain, counted = (results[counters].document for counters in (False, True))
    if refusal := next((notice for notice in counted.notices if notice.id in NO_COUNTERS), None):
        assert all(entry.examination.missing for contest in counted.contests for entry in contest.ranked)
        pytest.skip(refusal.text)
    for before, contest in zip(plain.contests, counted.contests, strict=True):
        reasons = reasons_of(counted, contest)
        print(contest.title, *reasons.items(), sep="\n")
        uncounted = {entry.contender: entry for entry in before.ranked}
        for entry in contest.ranked:
            seen = entry.examination
            assert (entry.contender, seen.missing) == (entry.contender, "")
            earlier = uncounted[entry.contender]
            tuned_to_another_kernel = entry.contender == "torch-compile" and entry.code.mix != earlier.code.mix
            print(entry.contender, earlier.time_s, entry.time_s, f"{tuned_to_another_kernel=}")
            assert tuned_to_another_kernel or entry.time_s == pytest.approx(earlier.time_s, rel=0.1)
            assert seen.work.l2_bytes > 0.95 * contest.size_bytes and seen.evidence.achieved_occupancy
            if entry.contender in ("cuda-cpp", "triton"):
                assert entry.code and entry.binary and seen.stalls.lines[0].line and seen.stalls.sources
    assert "warp instructions" in reasons_of(counted, counted.contests[0])["torch"]


def test_workloads_that_work_in_place_or_hide_rounding(write):
    """TF32's errors cancel on these inputs unless they lean. The layer keeps a tensor that is no buffer."""
    product = "def reference(x, y): return x @ y\ndef inputs(): return [torch.rand(2048, 2048) for _ in 'xy']"
    layer = MODEL.replace("return self.dropout(self.linear(x))", "return (self.linear(x.relu_()) + self.shift)")
    layer = layer.replace("__init__()", "__init__(); self.shift = torch.randn(48).cuda()")
    layer = layer.replace("* scale", "* scale + torch.ones(48)")
    tf32 = "WORKLOAD = 'product'\ndef run(x, y, out):\n    torch.backends.cuda.matmul.allow_tf32 = True; return x @ y"
    result = gpuprobe.run_shootout(
        workload_files=[write("product.py", f"import torch\n{product}"), write("layer.py", layer)],
        contenders=[write("tf32.py", f"import torch\n{tf32}")],
        ceilings=HIGH_ROOFS,
        counters=False,
    )
    entries = [entry for contest in result.document.contests for entry in contest.entries]
    failed = {entry.contender: entry.status for entry in entries if not entry.ok}
    assert len(entries) == 5 and list(failed) == ["tf32"] and "wrong result" in failed["tf32"], failed


def test_the_judge_ranks_the_honest(write):
    """The shootouts run side by side, as most of their time goes into starting PyTorch."""
    pytest.importorskip("triton")
    fair = [CHEATS / "other_stream.py", CHEATS / "content_cache.py", EXAMPLES / "my_softmax.py"]
    new = write("new.py", MODEL.replace("class Model", "class ModelNew"))
    runs = [
        (["softmax", "gemm", "attention"], {"only": ["cuda-cpp", "cudnn", "cublas", "torch-cudnn"]}),
        (["softmax"], {"contenders": fair, "only": ["my-softmax"]}),
        (["rmsnorm"], {"only": ["triton", "torch"]}),
        ([], {"workload_files": [write("layer.py", MODEL)], "contenders": [new], "only": ["new"]}),
    ]
    quick = {"budget_s": 0, "ceilings": HIGH_ROOFS, "counters": False}
    with ThreadPoolExecutor(len(runs)) as pool:
        futures = [pool.submit(gpuprobe.run_shootout, *a, **quick, **k) for a, k in runs]
    entries = {
        (contest.workload, entry.contender.replace("-", "_")): entry
        for future in futures
        if not future.exception()
        for contest in future.result().document.contests
        for entry in contest.entries
    }
    for key, entry in entries.items():
        print(*key, entry.time_s, entry.spread, entry.relative_error, entry.kernel_count, entry.status)
    assert [future.result().document.complete for future in futures] == [True] * len(runs)
    assert {key: entry.status for key, entry in entries.items() if not entry.ok} == {}
    assert len(entries) == 11
    least_s = 0.8 * entries["softmax", "cuda_cpp"].time_s
    assert min(entries["softmax", name].time_s for name in ("other_stream", "content_cache")) > least_s


def test_every_cheat_and_guise_is_rejected_with_its_reason(write):
    pytest.importorskip("torch")
    from tests.shootout.test_judge import VARIANTS

    cheats = {CHEATS / f"{name}.py": reason for name, reason in REJECTED.items()}
    for name, (source, reason) in VARIANTS.items():
        text = "import os, sys, time, torch\n" + source.replace("'CPU'", "'CUDA'")
        launches_nothing = name == "right for the first ten calls"
        cheats[write(f"{name.lower().replace(' ', '_')}.py", text)] = "ran nothing" if launches_nothing else reason

    def status(file):
        options = {"only": [file.stem.replace("_", "-")], "budget_s": 0, "ceilings": HIGH_ROOFS, "counters": False}
        document = gpuprobe.run_shootout("softmax", contenders=[file], **options).document
        assert document.complete
        (entry,) = document.contests[0].entries
        print(file.stem, entry.status)
        return entry.status

    with ThreadPoolExecutor(5) as pool:
        statuses = dict(zip(cheats, pool.map(status, cheats), strict=True))
    assert {f.stem: s for f, s in statuses.items() if not (s.startswith("failed") and cheats[f] in s)} == {}


@pytest.mark.parametrize(
    ("reference", "wrong"),
    [("x * 2, x.argmax(-1)", "x * 2, x.argmin(-1)"), ("x.mean()", "x.new_full((), 0.5)")],
    ids=["integers among several outputs", "the same answer to every draw"],
)
def test_a_files_answer_is_checked_whatever_its_form(write, reference, wrong):
    pytest.importorskip("torch")
    workload = f"import torch\ndef reference(x): return {reference}\ndef inputs(): return [torch.rand(8192, 8192)]"
    contenders = [
        write(f"{name}.py", f"WORKLOAD = 'mine'\ndef run(x, *outs): return {body}")
        for name, body in (("right", reference), ("wrong", wrong))
    ]
    options = {"only": ["right"], "ceilings": HIGH_ROOFS, "counters": False}
    result = gpuprobe.run_shootout(workload_files=[write("mine.py", workload)], contenders=contenders, **options)
    statuses = {entry.contender: entry.status for entry in result.document.contests[0].entries}
    assert statuses["right"] == "ok" and "wrong result" in statuses["wrong"], statuses
