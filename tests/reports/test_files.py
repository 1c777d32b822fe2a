import base64
import gzip
import json
import re
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.api.report import report_beside
from gpuprobe.api.results import BenchResult, ProfileResult
from gpuprobe.model.bench import BenchDocument
from gpuprobe.model.document import Device
from gpuprobe.model.profile import Kernel, ProfileDocument
from gpuprobe.reports.pages.whole import pages_of
from tests.reports.made_up import GPU, MARKUP, bench, figure, full_bench, full_profile, saved
from tests.roofline.made_up import profile, streaming, uncounted


def everything_in(path):
    """The page's text, with its packed data and downloads unpacked."""
    page = Path(path).read_text()
    packed = re.findall(r'(?:octet-stream;base64,|id="packed"[^>]*>)([\w+/=]+)["<]', page)
    parts = [base64.b64decode(part) for part in packed]
    return page + "".join((gzip.decompress(part) if part[:2] == b"\x1f\x8b" else part).decode() for part in parts)


@pytest.mark.parametrize(
    "command", [["report", "b.json", "p.json"], ["compare", "b.json", "a100"], ["compare", "p.json", "a100"]]
)
def test_a_page_names_no_host_unless_asked(cli, tmp_path, command):
    saved(full_bench(), tmp_path / "b.json")
    saved(full_profile(devices=[GPU]), tmp_path / "p.json")
    assert cli(*command, "-o", "shared.html").code == cli(*command, "-o", "own.html", "--identify").code == 0
    assert not re.search("secret-(host|serial)", everything_in("shared.html"))
    assert "secret-host" in everything_in("own.html")


@pytest.mark.parametrize("command", [["report"], ["export"], ["compare", "a100"]])
@pytest.mark.parametrize("output", ["in.html", "./sub/../in.html", "soft.html", "hard.html"])
def test_an_input_is_never_overwritten(cli, tmp_path, command, output):
    source = saved(full_bench(), tmp_path / "in.html")
    before = source.read_bytes()
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft.html").symlink_to(source)
    (tmp_path / "hard.html").hardlink_to(source)
    outcome = cli(*command, "in.html", "-o", output)
    assert (outcome.code, "overwrite an input" in outcome.err, source.read_bytes()) == (2, True, before)


def test_without_a_name_a_report_goes_under_results(cli):
    path = Path(cli("report", "a100").out.split()[-1])
    assert (path.parent, path.suffix, path.is_file()) == (Path("results"), ".html", True)


def test_the_report_beside_a_result_replaces_only_a_report(tmp_path):
    result = BenchResult(full_bench())
    result.save(tmp_path / "run.json")
    assert report_beside(result) == report_beside(result) == tmp_path / "run.html"
    (tmp_path / "run.html").write_text("my notes")
    assert report_beside(result) == tmp_path / "run-2.html"
    assert (tmp_path / "run.html").read_text() == "my notes"
    result.save(tmp_path / "odd.html")
    assert report_beside(result) == tmp_path / "odd-2.html"
    result.save("/dev/null")
    assert report_beside(result) is None


@pytest.mark.parametrize("status", ["suspect: above the limit", "failed: wrong result", "skipped: no memory"])
def test_an_unsound_figure_is_never_a_roof(status):
    sound = figure("memory.dram.read", 3e12), figure("compute.fp32", 6e13, "op/s")
    result = BenchResult(bench(*sound, figure("tensor.bf16", 7.77e15, "op/s", status=status)))
    drawn = result.figure().to_json()
    assert ("FP32" in drawn, "BF16" in drawn, "7,770" in drawn) == (True, False, False)
    left_out = next(block for block in pages_of(result.document)[0].blocks if block.title == "Left out")
    assert [cell.text for cell in left_out.rows[0].cells] == ["Tensor BF16", *status.split(": ")]


def test_a_library_is_the_roof_only_over_a_lower_bound_or_no_figure():
    def top(**fields):
        own = figure("tensor.bf16", 5e14, "op/s", **fields)
        result = BenchResult(bench(own, figure("tensor.bf16.library", 9e14, "op/s"), figure("memory.dram.read", 3e12)))
        return max(max(trace.y) for trace in result.figure().data)

    assert (top(lower_bound=True), top(), top(status="skipped: no such instruction")) == (900, 500, 900)


def test_a_kernel_sits_at_its_intensity_and_rate():
    (trace,) = (trace for trace in ProfileResult(profile(streaming())).figure().data if trace.customdata)
    assert (trace.x[0], trace.y[0]) == pytest.approx((1e8 / 950e6, 0.1), rel=1e-3)


def test_a_tensor_kernel_is_never_drawn_under_the_vector_roof():
    kernel = streaming(moved=1e8, tensor_ops=None, utilisation={"tensor": 0.9})
    assert "FP32" not in ProfileResult(profile(kernel)).figure().to_json()


def test_results_show_themselves_in_a_notebook():
    result = ProfileResult(full_profile(name=MARKUP))
    shown = result._repr_html_()
    assert ("gemm&lt;bf16" in shown, "<img" in shown, "<script" in shown) == (True, False, False)
    assert len(result.to_dataframe()) == 4
    assert "2,039 GB/s" in gpuprobe.load("a100")._repr_html_()
    with pytest.raises(gpuprobe.InputError, match="nothing to draw"):
        ProfileResult(profile(uncounted())).figure()


@pytest.mark.slow
@pytest.mark.parametrize(
    "document",
    [
        BenchDocument(),
        bench(),
        bench(figure("memory.dram.read", 3e12), devices=[Device(name="")]),
        bench(figure("compute.fp32", 6e13, "op/s"), complete=False),
        bench(
            figure("compute.fp32", 0, "op/s"),
            figure("memory.sweep", -1, size_bytes=0),
            figure("memory.sweep", 1, size_bytes="x"),
        ),
        bench(figure("banks.slowdown", 1, "ratio", stride=0), figure("transfer.peer", 0), figure("from.the.future", 1)),
        ProfileDocument(collector="none"),
        profile(Kernel(name="", calls=1)),
        profile(streaming(time_s=0), streaming(moved=0), uncounted(time_s=0), ceilings=[], devices=[Device(name="?")]),
    ],
)
def test_a_sparse_result_gets_a_report_and_never_a_traceback(cli, tmp_path, document):
    path = saved(document, tmp_path / "sparse.json")
    assert cli("report", path, "-o", "page.html").code == 0
    assert json.loads(cli("export", path, "--format", "json").out)["kind"] == document.kind
    for others in ([path], ["a100"], [path, "--fail-on", "5"]):
        outcome = cli("compare", path, *others, "-o", "page.html")
        assert outcome.code in (0, 2) or "Not to be trusted" in outcome.out


@pytest.mark.slow
def test_demo_covers_the_shipped_results_and_says_that_they_are_recorded(cli, tmp_path):
    outcome = cli("demo")
    assert (outcome.code, "not measured on this machine" in " ".join(outcome.out.split())) == (0, True)
    folder = tmp_path / "results" / "demo"
    cards = re.findall(r'class="card" href="([^"]+)"', (folder / "index.html").read_text())
    assert cards[:3] == ["profile-transformer-before.html", "first-fix.html", "profile-gpt-h200.html"]
    told = (
        "DRAM read",
        "$ gpuprobe profile",
        "model.py:25",
        "set_float32_matmul_precision",
        "Foretold 7.74",
        "Measured 7.79",
    )
    assert sorted(told, key=outcome.out.index) == list(told)
    linked = set(cards)
    assert linked == {path.name for path in folder.iterdir()} - {"index.html"}
    assert {"gpus.html", "h200.html"} <= linked
    assert all("Nothing here was measured on this machine" in (folder / name).read_text() for name in linked)


@pytest.mark.slow
def test_demo_spares_a_page_of_the_users(cli, tmp_path):
    (tmp_path / "index.html").write_text("my site")
    assert cli("demo", "-o", ".").code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my site"]
