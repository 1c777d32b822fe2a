"""Reasons from counters and stalls: what real recordings give, and how they are collected."""

from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.api.contender import examined
from gpuprobe.comparison.gaps import line_text, place_of
from gpuprobe.machine_code.artifacts import Artifact
from gpuprobe.machine_code.listing import Instruction
from gpuprobe.machine_code.stalls.lines import users_lines
from gpuprobe.model import storage
from gpuprobe.model.profile import Kernel, Launch
from gpuprobe.model.profile.stalls import StalledLine
from gpuprobe.model.shootout import Entry
from gpuprobe.reports.pages.whole import pages_of
from gpuprobe.shootout.evidence import listings
from gpuprobe.shootout.evidence.examination import examination_of
from tests.collectors.nvidia import planted
from tests.collectors.nvidia.test_stall_bursts import GATHER, samples  # noqa: F401
from tests.shootout.recorded import PAIRS, blocks_of, entry_of, kernel_of, profile_of, reasons_of, shootout_of

SIGNS = {
    "uncoalesced": "of the bytes that they move",
    "bank-conflicts": "Conflicts cause",
    "local-memory": "to and from local memory",
    "divergence": "lanes execute",
    "accidental-fp64": "in FP64",
    "small-grid": "have no work",
    "low-occupancy": "Occupancy can reach",
    "tail-wave": "the last holds only",
    "no-tensor-cores": "A matrix product does",
}
UNTOLD = ("four_largest", "invert_bytes")  # their counters do not show the fault that was planted


def faults_in(reason):
    return [fault for fault, sign in SIGNS.items() if sign in reason]


def norms():
    before, after = profile_of("profile-norms-before"), profile_of("profile-norms-after")
    return shootout_of(
        before, entry_of("slow", kernel_of(before, "norms")), entry_of("fast", kernel_of(after, "norms"))
    )


@pytest.mark.parametrize("name", [name for name, pair in PAIRS.items() if pair["steps"] is None])
def test_a_planted_fault_is_named_and_no_other(name):
    profile, pair = profile_of(name), PAIRS[name]
    slow = entry_of("slow", kernel_of(profile))
    share = pair["times_s"][1] / pair["times_s"][0] if pair["fix"] else 0.93
    fast = Entry(contender="fast", time_s=slow.time_s * share)
    reason = reasons_of(shootout_of(profile, slow, fast, size_bytes=slow.examination.work.dram_bytes))["slow"]
    assert faults_in(reason) == ([pair["fix"]] if pair["fix"] and name not in UNTOLD else [])
    assert pair["fix"] or "is not known" in reason


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("transpose", SIGNS["uncoalesced"]),
        ("row_sums", SIGNS["bank-conflicts"]),
        ("mirror_products", SIGNS["local-memory"]),
        ("piecewise", SIGNS["divergence"]),
        ("scale", SIGNS["small-grid"]),
        ("reverse_tiles", SIGNS["low-occupancy"]),
        ("iterate", SIGNS["tail-wave"]),
        ("matmul", SIGNS["no-tensor-cores"]),
        ("moments", "through DRAM, 3.9 times as much as fast"),
    ],
)
def test_a_kernel_beside_its_mended_form(name, told):
    before, after = profile_of("gallery-before"), profile_of("gallery-after")
    document = shootout_of(before, entry_of("slow", kernel_of(before, name)), entry_of("fast", kernel_of(after, name)))
    reasons = reasons_of(document)
    assert told in reasons["slow"] and len(faults_in(reasons["slow"])) <= 1 and not faults_in(reasons["fast"])


def test_a_reason_has_the_traffic_the_fault_and_the_line(cli, tmp_path):
    storage.save(norms(), tmp_path / "r.json")
    document = gpuprobe.load(tmp_path / "r.json").document
    reason = reasons_of(document)["slow"]
    assert "2.00 GiB through L1, 8.0 times as much as fast" in reason and "loads use 12%" in reason
    assert "norms.cu:17 (`float value = matrix[size_t(row) * kColumns + column];`)" in reason
    source, code = pages_of(document)[0].details[1].listings
    assert next(line for line in source.lines if line.marked).number == "17"
    assert "LDG" in max(code.lines, key=lambda line: line.share or 0).text
    assert max(len(each.examination.model_dump_json(exclude_none=True)) for each in document.contests[0].entries) < 8000
    assert "Not examined" not in blocks_of(document) and cli("report", "r.json", "-o", "r.html").code == 0


def test_what_the_winner_shares_is_no_reason():
    document = norms()
    slow, fast = document.contests[0].entries
    fast.examination, fast.launch, fast.time_s = slow.examination, slow.launch, slow.time_s * 0.9
    assert "is not known" in reasons_of(document)["slow"]


def test_stalls_of_calls_at_another_pace_name_no_line():
    document = norms()
    document.contests[0].entries[0].examination.time_s /= 2
    assert "norms.cu" not in reasons_of(document)["slow"]
    (row,) = blocks_of(document)["Not examined"].rows
    assert [cell.text for cell in row.cells[:2]] == ["slow", "stalls"]


def test_a_warm_cache_neither_hides_traffic_nor_makes_a_surplus():
    document = norms()
    document.contests[0].size_bytes = 1 << 28
    work = document.contests[0].entries[1].examination.work
    work.dram_bytes = work.dram_read_bytes = work.dram_write_bytes = 0
    document.contests[0].entries[0].examination.work.l1_bytes = None
    assert "DRAM" not in reasons_of(document)["slow"] and "DRAM roof" in pages_of(document)[0].details[0].summary


def test_another_kernel_than_the_timed_one_is_not_taken():
    kernel = kernel_of(profile_of("profile-norms-before"), "norms")
    seen = examination_of(Entry(contender="x", kernel=kernel.name, launch=Launch(grid=(1, 1, 1))), kernel, [], {})
    assert seen.work is None and "another kernel" in seen.missing


def test_an_old_result_says_what_it_lacks():
    blocks = blocks_of(gpuprobe.load(Path(__file__).parents[1] / "format/v1/shootout.json.gz").document)
    assert [cell.text for cell in blocks["Not examined"].rows[0].cells[:2]] == ["all", "counters, stalls"]


@pytest.mark.slow
def test_every_shape_has_its_code_and_a_binary_is_listed_once(monkeypatch):
    files, read, kernels_of = planted.files(), [], listings.kernels_of
    monkeypatch.setattr(listings, "kernels_of", lambda *given: read.append(1) or kernels_of(*given))
    one, two = sorted((content for name, content in files.items() if name.endswith(".cubin")), key=len)[:2]
    document, own = shootout_of(profile_of("wide_axpy")), listings.Listings()
    (contest,), document.contests = document.contests, []
    for size, cubin in enumerate((one, two, one), 1):
        own.add_code(entry := Entry(contender="x", time_s=1), Artifact("k", cubin, {"Triton IR": "module"}))
        document.contests.append(contest.model_copy(update={"sizes": {"n": size}, "entries": [entry]}))
    codes = [contest.entries[0].code for contest in document.contests]
    assert [[*code.texts] for code in codes] == [["SASS", "Triton IR"], ["SASS"], []] and len(read) == 2
    assert codes[0].mix == codes[2].mix != codes[1].mix
    assert [*blocks_of(document)["x"].texts] == ["SASS at 1, 3", "Triton IR at 1, 3", "SASS at 2"]


@pytest.mark.slow
@pytest.mark.parametrize("denied", [False, True])
@pytest.mark.own_process
def test_the_real_tracer_examines_a_call(samples, monkeypatch, denied):  # noqa: F811
    import standin_cuda

    if denied:
        monkeypatch.setenv("STANDIN_DENIED", "1")
    standin_cuda.load_module(Path("planted.cubin").read_bytes())
    row, notices = examined(lambda: standin_cuda.launch(GATHER, 900, size=5000))
    files = {"planted.cu": "\n".join(f"line {number}" for number in range(1, 99))}
    seen = examination_of(Entry(contender="x", kernel=row.name, launch=row.launch), row, notices, files)
    if denied:
        assert (seen.work, seen.stalls) == (None, None) and seen.missing.startswith(
            "The driver gives its counters only"
        )
    else:
        assert (seen.time_s, seen.work.dram_bytes, seen.missing) == (pytest.approx(900e-6), 5000, "")
        assert (seen.stalls.samples, seen.stalls.lines[0].line) == (samples[GATHER], 12)
        assert seen.stalls.sources[0].lines == ["line 12"]


FRAGILE = """
    import os
    def run(x, out):
        if "COUNTING" in os.environ:
            os.environ["TIME_S"] = "1"  # as if the counters had slowed the process for good
            assert len(x) != 2, "no"
            if len(x) == 4:
                os.abort()
        out.copy_(x.float().softmax(-1))
    """


@pytest.mark.slow
def test_counting_comes_after_all_timing_and_its_failures_cost_no_rank(cli, on_cpu, write):
    shapes = [word for rows in (2, 3, 4, 5) for word in ("--shape", f"{rows}x64")]
    options = ("--only", "mine", "--ceilings", "a100", "-o", "r.json")
    done = cli("shootout", "softmax", "--contender", write("mine.py", FRAGILE), *shapes, *options)
    assert done.code == 0 and "Not examined" in done.out and max(map(len, done.out.splitlines())) <= 80
    raised, counted, crashed, lost = (contest.ranked[0] for contest in gpuprobe.load("r.json").document.contests)
    assert {entry.time_s for entry in (raised, counted, crashed, lost)} == {1e-3} and counted.examination.work
    assert raised.examination.missing == "Counting failed: AssertionError: no."
    assert "killed by signal 6 (Aborted) while being counted" in crashed.examination.missing
    assert lost.examination.missing == "Its process was lost at another shape."


@pytest.mark.slow
def test_refused_counters_are_tried_once_and_the_page_has_the_remedy(on_cpu, write, monkeypatch):
    monkeypatch.setenv("DENIED", "1")
    options = {"contenders": [write("mine.py", FRAGILE)], "only": ["mine"], "ceilings": "a100"}
    document = gpuprobe.run_shootout("softmax", shapes=["3x64", "4x64"], **options).document
    assert ["only to administrators" in each.ranked[0].examination.missing for each in document.contests] == [True] * 2
    assert [notice.id for notice in pages_of(document)[0].notices].count("no-permission") == 1


def test_a_frameworks_header_is_charged_to_its_caller_and_a_wrapper_to_its_body():
    header, own = ("/opt/tilelang/src/tl_templates/cuda/barrier.h", 47), ("/home/gemm.py", 74)
    assert users_lines([Instruction("SYNCS", "", origin=(header, own))]) == [own]
    wrapper, body = ("/opt/include/cutlass/device_kernel.h", 123), "/opt/include/cutlass/gemm/kernel/gemm.hpp"
    code = [Instruction("SYNCS", "", origin=(header, (body, line), wrapper)) for line in (650, 773)]
    assert users_lines(code) == [(body, 650), (body, 773)]


def test_a_wait_on_the_def_line_is_charged_to_the_statement_that_it_guards(write):
    own = str(write("own.py", "def k(x):\n    a = dot(x)\n    store(a)\n").absolute())
    code = [("LDC", 1, None), ("BAR.SYNC", 1, None), ("HGMMA", 2, None), ("STG", 3, None)]
    code += [("BAR.SYNC", 1, None), ("EXIT", 1, None), ("SYNCS", 1, None), ("BRA", 1, 3)]
    lines = users_lines([Instruction(opcode, "", target=to, origin=((own, line),)) for opcode, line, to in code])
    assert [line for _, line in lines] == [1, 2, 2, 3, 1, 1, 3, 1]


def test_a_generated_files_hash_is_left_out():
    assert line_text(StalledLine(file=f"/cache/c{'a2' * 25}z.py", line=25, samples=1)) == "<generated>:25"


@pytest.mark.parametrize(("shared_bytes", "told"), [(0, True), (1e12, False)])
def test_l1_is_not_blamed_for_shared_memorys_traffic_nor_set_in_ratio_to_nothing(shared_bytes, told):
    document = norms()
    slow, fast = (entry.examination.work for entry in document.contests[0].entries)
    slow.shared_bytes, fast.l1_bytes = shared_bytes, 1024
    assert ("through L1, against 1 KiB in fast" in reasons_of(document)["slow"]) == told


def test_a_real_shootouts_slow_rows_have_causes_and_its_near_ones_none():
    document = gpuprobe.load(Path(__file__).parents[1] / "format/v1/second/shootout-counters.json.gz").document
    softmax, gemm, attention = (reasons_of(document, contest) for contest in document.contests)
    assert all("Issuing them takes" in softmax[name] for name in ("cudnn", "torch-compile", "torch"))
    assert "local memory" in attention["torch-flash"]
    assert "is not known" in gemm["cutile"] and "cutile.py:24" in gemm["cutile"]
    assert "prove no cause" in attention["triton"] and "through L1" not in attention["triton"]


def test_every_recorded_shape_has_a_reason_for_each_gap():
    document = gpuprobe.load("shootout-h200").document
    blocks = blocks_of(document)
    reasons = {each.shape_text: dict(blocks[f"The gaps at {each.shape_text}"].lines) for each in document.contests}
    assert len(reasons) == 15
    assert all(entry.examination.work for contest in document.contests for entry in contest.ranked)
    decoding = reasons["16×14336×4096"]
    assert "56 blocks on 132 SMs" in decoding["cutlass"]
    padded = {name for name, reason in decoding.items() if "padding" in reason}
    assert padded == {"cute-dsl", "cutlass", "gluon", "tilelang", "tvm"}
    assert "tiles of 64 × 128 are 25% full, against 100% in helion" in decoding["gluon"]
    (rows,) = (each.ranked for each in document.contests if each.shape_text == "16×14336×4096")
    (stalls,) = (entry.examination.stalls for entry in rows if entry.contender == "cutile")  # level, so it has no gap
    assert "waiting for shared memory: the shared access" in place_of(
        Kernel(name="", calls=1, stalls=stalls), [], False
    )
    assert ", where the special-function unit is busy" in reasons["4×16×3072×128 causal"]["triton"]
