import csv
import io
import json
import re
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.api import shootout as shootouts
from gpuprobe.comparison.contenders import differences
from gpuprobe.model import references, storage
from gpuprobe.model.code import Code
from gpuprobe.model.profile import Launch
from gpuprobe.model.shootout import Contest, Entry, ShootoutDocument
from gpuprobe.reports.page import Chart
from gpuprobe.reports.pages.whole import pages_of
from tests.reports.test_browser import browser  # noqa: F401
from tests.shootout.conftest import GPU

RECORDED = next(name for name in references.paths() if name.startswith("shootout-"))


def contest_of(*entries, precision="fp16", roof="tensor.fp16"):
    work = {"flops": 1e9, "size_bytes": 1 << 26, "precision": precision, "floor_s": 1e-5, "roof": roof}
    return Contest(workload="gemm", sizes={"m": 1, "n": 2, "k": 3}, dtype="fp16", entries=list(entries), **work)


def entry_of(name, time_s, blocks=108, threads=256, **code):
    launch = Launch(grid=(blocks, 1, 1), block=(threads, 1, 1), registers=64, shared_bytes=0)
    return Entry(contender=name, time_s=time_s, launch=launch, code=Code(name=name, **{"instructions": 100} | code))


@pytest.mark.parametrize(
    ("slower", "lead"),
    [
        ({}, None),
        ({"features": ["mma.sync", "TMA"]}, "multiplies with mma.sync, and fast with wgmma"),
        ({"features": ["wgmma"]}, "leaves them to TMA"),
        ({"serialised": True}, "waits for each wgmma"),
        ({"spill_instructions": 9}, "9 instructions use local memory"),
        ({"blocks": 8}, "Its 8 blocks leave some of the 108"),
        ({"blocks": 120}, "which have work 56% of the time"),
        ({"blocks": 1296}, "3.0 waves"),
    ],
)
def test_each_difference_is_named_alone(slower, lead):
    same = {"features": ["wgmma", "TMA"], "loop_mix": {"tensor": 4}}
    slow = entry_of("slow", 2e-5, **same | slower)
    found = differences(contest_of(entry_of("fast", 1e-5, **same), slow), slow, GPU)
    assert [lead in text for text in found] == ([True] if lead else [])


def test_a_streaming_kernel_is_judged_by_its_loads_and_not_by_its_occupancy():
    fast = entry_of("fast", 1e-5, 4096, 64, load_bytes={16: 8})
    slow = entry_of("slow", 2e-5, 4096, 1024, load_bytes={2: 4})
    found = " ".join(differences(contest_of(fast, slow, precision="fp32", roof="memory.dram"), slow, GPU))
    assert "at most 2 bytes at a time, against 16" in found and "cover 16 KiB of the data, against 256 KiB" in found


@pytest.mark.parametrize(
    ("loads", "in_flight", "registers", "named"),
    [(8, 16, 255, True), (8, 128, 255, False), (8, None, 255, False), (1, 16, 255, False), (8, 32, 32, False)],
)
def test_loads_that_wait_for_each_other_are_a_lead_unless_more_threads_make_up(loads, in_flight, registers, named):
    fast = entry_of("fast", 1e-5, 4096, load_bytes={16: 8}, bytes_in_flight=128)
    slow = entry_of("slow", 2e-5, 4096, load_bytes={16: loads}, bytes_in_flight=in_flight)
    fast.launch.registers, slow.launch.registers = 255, registers
    found = " ".join(differences(contest_of(fast, slow, precision="fp32", roof="memory.dram"), slow, GPU))
    assert (f"at most {in_flight} bytes are in flight, against 128 in fast" in found) == named


def test_a_wrong_row_is_never_first_and_a_users_text_stays_text(cli, tmp_path):
    wrong = Entry(contender="=<b>x", time_s=1e-9, status="failed: \x1b[2J in /home/ada/k.py on node17")
    storage.save(ShootoutDocument(devices=[GPU], contests=[contest_of(wrong, entry_of("fair", 2e-5))]), tmp_path / "r")
    first, second = csv.DictReader(io.StringIO(cli("export", "r").out))
    assert (first["contender"], first["fraction_of_roof"], second["contender"]) == ("fair", "0.5", "'=<b>x")
    assert cli("report", "r", "-o", "r.html").code == 0
    page = (tmp_path / "r.html").read_text()
    assert "fair is fastest" in page and not re.search("<b>x|/home/ada|node17", page)


def test_the_recorded_run_has_every_view_and_names_no_machine():
    document = gpuprobe.load(RECORDED).document
    assert document.complete and document.for_sharing().model_copy(update={"command": document.command}) == document
    assert not re.search(r"/(tmp|home|opt|work)/", references.paths()[RECORDED].read_text())
    for page in pages_of(document):
        titles = [block.title for block in page.blocks if isinstance(block, Chart)]
        assert titles == ["On the roofline", "Time", "Over shapes", "Over tile sizes"]


def test_every_recorded_shape_has_a_reason_for_its_best_and_for_each_gap():
    document = gpuprobe.load("shootout-h100").document
    pages = {page.title.split()[0]: page for page in pages_of(document)}
    for contest in document.contests:
        grids = {block.title: block for block in pages[contest.workload].blocks}
        reasons = dict(grids[f"The gaps at {contest.shape_text}"].lines)
        assert "alone takes" in (first := reasons[contest.ranked[0].contender])
        assert all(entry.contender in reasons or entry.contender in first for entry in contest.ranked)
        assert f"Resources at {contest.shape_text}" in grids


def test_a_block_too_small_for_its_row_reads_it_again():
    document = gpuprobe.load("shootout-h100").document
    found = {
        (contest.shape_text, entry.contender)
        for contest in document.contests
        for entry in contest.ranked
        if "more than once" in " ".join(differences(contest, entry, document.devices[0]))
    }
    assert found == {("4096×16384", "cudnn")}


def test_a_small_tile_reads_more():
    fast, slow = entry_of("fast", 1e-5), entry_of("slow", 2e-5)
    fast.setting, slow.setting = {"TILE_M": 128, "TILE_N": 256, "CLUSTER_M": 2}, {"tile_m": 64, "tile_n": 64}
    contest = contest_of(fast, slow).model_copy(update={"sizes": dict.fromkeys("mnk", 1024)})
    assert differences(contest, slow, GPU) == ["Its tiles of 64 × 64 read 64 MiB through L2, against 16 MiB in fast."]


def test_the_notebook_runs_with_no_gpu(monkeypatch, tmp_path):
    def find_backend():
        raise gpuprobe.UnavailableError("No GPU.")

    monkeypatch.setattr(shootouts, "find_backend", find_backend)
    monkeypatch.chdir(tmp_path)
    notebook, names = json.loads((Path(__file__).parents[2] / "examples/shootout/shootout.ipynb").read_text()), {}
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        exec("".join(cell["source"]), names)
    assert set(names["both"]["time over recorded"]) == {1.0} and (tmp_path / "results/shootout.html").exists()


@pytest.mark.slow
def test_a_reload_keeps_the_workload_and_the_shape(browser, cli, tmp_path):  # noqa: F811
    assert cli("report", "shootout-h100", "-o", "r.html").code == 0
    with browser.new_page() as page:
        page.goto((tmp_path / "r.html").as_uri())
        page.wait_for_selector("html[data-ready]")
        page.click(".parts button:has-text('softmax')")
        page.click("article:visible button[value='4096×1024']")
        page.click("nav:visible a:has-text('Why')")
        page.reload()
        page.wait_for_selector("html[data-ready]")
        assert page.inner_text("article:visible h1").startswith("softmax")
        assert page.inner_text("article:visible [aria-label=Shape] [aria-pressed=true]") == "4096×1024"
