import io
import sys

import pytest
from rich.console import Console
from rich.text import Text

import gpuprobe
from gpuprobe.api.results import result_of
from gpuprobe.cli.core.outputs import present
from gpuprobe.model import references
from gpuprobe.model.document import Notice
from gpuprobe.model.profile import Timeline, Work
from gpuprobe.reports.page import Notes, Section
from gpuprobe.reports.pages.whole import pages_of
from gpuprobe.reports.tables.kernels import profile_table
from gpuprobe.reports.terminal.render import to_terminal
from tests.reports.training import training
from tests.roofline.made_up import microseconds, profile, streaming, uncounted


def shown(document, width=80, lines=None):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(to_terminal(pages_of(document), lines))
    return capture.get()


def test_a_row_holds_totals_and_leaves_the_unknown_empty():
    counted, unknown = profile_table(profile(streaming(calls=3, time_s=3e-3, load_efficiency=0.1), uncounted())).rows
    assert (counted["dram_bytes"], counted["flops_fp32"], counted["tensor_ops"]) == (2850e6, 3e8, 0)
    assert (counted["flops_fp64"], counted["origin"], counted["bound"]) == (None, "counted", "dram")
    assert (counted["findings"], counted["not_checked"]) == ("uncoalesced", "surplus-traffic;accidental-fp64")
    empty = (
        "dram_bytes",
        "l2_bytes",
        "flops_fp32",
        "tensor_ops",
        "origin",
        "bound",
        "fraction_of_roof",
        "recoverable_s",
    )
    assert [unknown[column] for column in empty] == [None] * len(empty)


def test_the_columns_are_the_same_for_every_profile():
    tensor = streaming(tensor_ops=1, tensor_ops_by_type={"fp8": 1})
    assert profile_table(profile(tensor)).columns == profile_table(profile()).columns


def test_the_report_fits_and_leads_with_what_to_fix():
    timeline = Timeline(
        labels=["step"], launches=microseconds((0, 1000, 0), (1050, 1000, 1)), ranges=microseconds((0, 9, 0))
    )
    faulty = streaming("transpose_" + "x" * 200, load_efficiency=0.125, useful=Work(origin="declared", dram_bytes=9e8))
    text = shown(profile(streaming(), faulty, timeline=timeline))
    assert max(map(len, text.splitlines())) <= 80
    marks = [
        "Round GPU",
        "could be recovered",
        "Fix first",
        "uncoalesced: Global loads",
        "Calls",
        "Useful",
    ]
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)


def test_names_stay_text():
    text = shown(profile(streaming("[red]k[/red]\x1b[2J:smile:", moved=1e8), program=["[bold]\x07"]))
    assert "[red]k[/red]?[2J:smile:" in text
    assert "\x1b" not in text and "\x07" not in text


def test_a_long_table_is_cut_and_says_so():
    assert "The report has 25 more rows" in shown(profile(*(streaming(f"k{at}") for at in range(40))))


def test_one_screen_has_the_step_and_three_fixes_with_their_source_and_names_the_rest():
    text = shown(training(), lines=21)
    assert len(text.splitlines()) <= 21 and max(map(len, text.splitlines())) <= 80
    assert "Step 18.0 ms · GPU busy 78%" in text and "Peak memory 4 GiB" in text and text.count("→") == 3
    assert "train.py:1  for batch in loader:" in text and "model.py:4  x = x.transpose(1, 2).contiguous()" in text
    assert "5 kernels" in text.partition("Also in the report:")[2]
    assert shown(training(), lines=60) == shown(training())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in references.paths() if name.startswith("profile")])
def test_a_shipped_profile_fits_a_screen_with_each_fixs_line(name):
    result = gpuprobe.load(name)
    text = shown(result.document, lines=21)
    assert len(text.splitlines()) <= 21
    assert all(f"{fix.file}:{fix.line}" in text for fix in result.fixes[:3] if fix.line)


def test_a_short_screen_says_a_grave_notice_and_names_the_others():
    document = training()
    document.notices = [Notice(id="graphs", text="Long. " * 99), Notice(id="lost-records", text="Half were lost.")]
    text = shown(document, lines=21)
    assert "! Half were lost." in text and "! More cautions: kernels in graphs" in text and "Long." not in text


@pytest.mark.parametrize("terminal", [True, False])
def test_the_command_and_the_prompt_fit_24_lines_and_a_pipe_gets_everything(tmp_path, monkeypatch, terminal):
    result = result_of(training())
    result.save(tmp_path / ("long" * 20 + ".json"))
    monkeypatch.setattr(sys, "stdout", output := io.StringIO())
    monkeypatch.setattr(output, "isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    present(result)
    lines = Text.from_ansi(output.getvalue()).plain.splitlines()
    assert (sum(1 + (len(line) - 1) // 80 if line else 1 for line in lines) <= 23) == terminal
    assert any(line.startswith("Kernel ") for line in lines) != terminal
    assert lines[-2].startswith("Saved ") and lines[-1].startswith("Report ")


def test_before_and_after_fits_a_screen_and_a_long_table_ends_with_its_verdict(cli, monkeypatch):
    monkeypatch.setenv("LINES", "24")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli("compare", "profile-transformer-before", "profile-transformer-after").out.splitlines()
    assert len(lines) <= 23 and "The step went from" in lines[1] and "Also in the report" in "".join(lines[-3:])
    assert "The gate fails" in "".join(cli("compare", "h200", "h100-sxm", "--fail-on", "5%").out.splitlines()[-4:])


def test_in_a_terminal_a_message_breaks_between_words(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    logged = cli("report", "nothing").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = cli("report", "nothing").err
    assert shown.split() == logged.split() and max(map(len, shown.splitlines())) <= 80 < max(
        map(len, logged.splitlines())
    )


def test_the_smallest_screen_keeps_what_a_page_marks_as_leading():
    (page,) = pages_of(training())
    page.sections.append(Section("Ranks", [Notes("", [("Ranks", "The straggler is rank 1. " * 8)], leading=True)]))
    console = Console(file=io.StringIO(), width=80)
    console.print(to_terminal([page], 21))
    assert "The straggler" in (text := console.file.getvalue()) and text.count("\n") <= 21


@pytest.mark.parametrize(("name", "vector"), [("before", True), ("tf32", False)])
def test_an_mfu_of_the_vector_peak_is_called_so(name, vector):
    text = " ".join(shown(gpuprobe.load(f"profile-transformer-{name}").document).split())
    assert "MFU" in text and ("Vector MFU" in text) == vector
