"""The contenders give right results in the emulator, and the emulator finds planted faults."""

import re
import time
from types import SimpleNamespace

import pytest

from gpuprobe.shootout.builds import Build
from gpuprobe.shootout.catalogue import Contender, Framework
from tests.kernels.amd_toolchain import TOOLCHAIN
from tests.shootout.frameworks import with_framework
from tests.shootout.test_contenders import loaded

pytestmark = pytest.mark.slow
pytest.importorskip("torch")
pytest.importorskip("cuda.bindings")

GEMM = "gemm:264x264x328:"  # ragged on every side, with more tiles than multiprocessors and more steps than stages
SOFTMAX, ATTENTION = "softmax:9x1000::", "attention:1x2x300x128-causal::"
WIDE, PIPELINED, SPECIALISED = "16-byte loads", "wgmma, TMA", "wgmma, TMA, setmaxnreg"

CASES = {
    "cuda-cpp": {SOFTMAX: WIDE, f"{SOFTMAX}streaming=1,persistent=1": WIDE},
    "triton": {
        f"{ATTENTION}schedule=plain": PIPELINED,
        f"{ATTENTION}schedule=ahead": PIPELINED,
        "attention:1x2x384x128-causal::schedule=specialised": SPECIALISED,
        "attention:1x3x384x128-causal::schedule=persistent": SPECIALISED,
    },
    "gluon": {f"{GEMM}:": SPECIALISED, f"{GEMM}bf16:tile_m=64": SPECIALISED},
    "helion": {SOFTMAX: WIDE, f"{GEMM}:": PIPELINED, ATTENTION: PIPELINED},
    "tilelang": {SOFTMAX: WIDE, f"{GEMM}:": SPECIALISED, ATTENTION: SPECIALISED},
    "tvm": {SOFTMAX: WIDE, f"{GEMM}bf16:": SPECIALISED},
    "cute-dsl": {SOFTMAX: WIDE, f"{GEMM}:cluster=2": SPECIALISED, "gemm:1x8x64::tile_n=128": SPECIALISED},
    "cutile": {f"gemm:4096x4096x4096::latency={each}": SPECIALISED for each in (7, 8, 0)},
}


@pytest.mark.parametrize("name", CASES)
def test_right_in_the_emulator_and_of_the_meant_kind(name):
    said = with_framework(name, "-m", "tests.shootout.emulator.rehearsal", name, *CASES[name])
    assert re.findall("=> (.*)", said) == list(CASES[name].values())


@pytest.fixture(scope="module")
def gluon_launch():
    from tests.shootout.compile_only import compile_for
    from tests.shootout.emulator import driver

    problem, program, setting = loaded("gemm", "gluon", ["128x520x520"])
    tensors, calls = driver.tensors_of(problem), []
    with pytest.MonkeyPatch.context() as patch:
        compile_for(patch, "sm_90", 1, lambda *call: calls.append(call))
        program.module.run(*tensors, **setting)
    return problem, tensors, calls[0]


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        (r"(wgmma.wait_group.sync.aligned) 1", r"\1 3", "changed while it was being read"),
        (r"(cp.async.bulk.wait_group.read\s+)0", r"\g<1>1", "being read|may be reading"),
        (r"(mbarrier.init.*), 2;", r"\1, 3;", "a deadlock"),
        (r"(setmaxnreg.inc\S+\s+)232", r"\g<1>256", "a deadlock"),
        (r"@!complete bra.uni waitLoop;", "", "worst|more arrivals|being read"),
        (r"(m64n256k16.f32).f16.f16", r"\1.bf16.bf16", "worst"),
    ],
)
def test_the_emulator_finds_a_planted_fault(gluon_launch, right, wrong, fault):
    from tests.shootout.emulator import driver

    problem, tensors, (compiled, *call) = gluon_launch
    ptx, count = re.subn(right, wrong, compiled.asm["ptx"])
    assert count
    spoiled = SimpleNamespace(**vars(compiled) | {"asm": {**compiled.asm, "ptx": ptx}})
    with pytest.raises(AssertionError, match=fault):
        driver.run_triton(spoiled, *call, tensors)
        driver.require_right(problem, tensors)


def test_the_emulator_finds_a_kernel_that_was_compiled_for_another_grid(gluon_launch):
    from tests.shootout.emulator import driver

    _, tensors, (compiled, _, values) = gluon_launch
    ptx = compiled.asm["ptx"].replace("%ctaid.x", "0").replace("%nctaid.x", "1")
    spoiled = SimpleNamespace(**vars(compiled) | {"asm": {**compiled.asm, "ptx": ptx}})
    with pytest.raises(AssertionError, match="two blocks write"):
        driver.run_triton(spoiled, (2,), values, tensors)


@pytest.mark.parametrize(
    ("resident", "cluster", "multiprocessors", "blocks"),
    [(None, 1, 132, 512), (1, 1, 132, 132), (2, 1, 132, 264), (1, 2, 113, 112), (1, 2, 1, 2), (8, 1, 132, 512)],
)
def test_blocks_that_stay_fill_the_chip_in_whole_clusters(resident, cluster, multiprocessors, blocks):
    build = Build(cubin=b"", compiler="", compile_s=0, grid=(512, 1, 1), resident=resident, cluster=cluster)
    assert build.grid_on(multiprocessors) == (blocks, 1, 1)


def search_with(left_s):
    """In a process that has Helion. It prints what Helion's autotuner would be allowed."""
    import torch
    from helion.runtime.kernel import BoundKernel

    def autotune(bound, arguments):
        raise NotImplementedError(bound.settings.autotune_budget_seconds + bound.settings.autotune_compile_timeout)

    BoundKernel.autotune = autotune
    module = loaded("softmax", "helion")[1].module
    assert module.settings(4, 64)[-1] == {"autotuned": 1}
    for each in left_s:
        with pytest.raises(NotImplementedError) as stopped:
            module.run(torch.ones(4, 64), torch.ones(4, 64), time.monotonic() + each, autotuned=1)
        print(stopped.value)


def test_helions_search_gets_what_is_left_of_the_budget():
    if not (TOOLCHAIN / "helion").is_dir():
        pytest.importorskip("helion")
    said = with_framework("helion", "-c", f"from {__name__} import search_with; search_with([40.9, 12, -3])")
    assert said.splitlines() == ["40", "the budget was spent", "the budget was spent"]


def test_a_contender_that_searches_is_told_when_the_budget_ends(monkeypatch, write):
    from tests.shootout import in_a_fork

    source = """
        import time
        def run(x, out, deadline):
            if not 30 < deadline - time.monotonic() < 60:
                raise ValueError(deadline)
            return x.softmax(1)
        """
    file = write("searcher.py", source)
    searcher = Contender("searcher", "softmax", file.absolute(), Framework(searches=True, budgeted=True), users=True)
    monkeypatch.setattr(in_a_fork, "users_contender", lambda *arguments: searcher)
    assert in_a_fork.judged(in_a_fork.softmax(), file).status == "ok"
