import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuprobe
from gpuprobe.comparison.change import Change, Reading
from gpuprobe.model import storage
from tests.reports.made_up import GPU, bench, figure, saved
from tests.roofline.made_up import profile, uncounted

RATE, TIME = True, False
# The tutorial's model on an H100, with --range: every launch is traced, and none has a place to be paired by.
PLAIN, TF32, FUSED = (
    Path(__file__).parents[1] / f"format/v1/first/profile-transformer-{name}.json.gz"
    for name in ("before", "tf32", "after")
)


@pytest.mark.parametrize(
    ("direction", "new", "spreads", "outcome"),
    [
        (RATE, 90, (0.01, 0.01), "worse"),
        (RATE, 110, (0.01, 0.01), "better"),
        (TIME, 110, (0.01, 0.01), "worse"),
        (TIME, 90, (0.01, 0.01), "better"),
        (RATE, 96, (0.001, 0.001), "same"),
        (RATE, 95, (0.001, 0.001), "same"),
        (TIME, 105, (0.001, 0.001), "same"),
        (RATE, 90, (0.08, 0.08), "too noisy to tell"),
        (RATE, 100, (0.08, 0.08), "too noisy to tell"),
        (RATE, 80, (0.08, 0.08), "worse"),
        (RATE, 94, (None, None), "worse"),
        (RATE, 94, (0.5, None), "worse"),
        (RATE, 96, (None, None), "same"),
    ],
)
def test_a_loss_must_pass_the_threshold_and_the_noise(direction, new, spreads, outcome):
    assert Change("x", "s", direction, Reading(100, spreads[0]), Reading(new, spreads[1])).outcome(0.05) == outcome


@given(st.floats(1e-9, 1e15), st.floats(0, 2), st.floats(0, 1), st.floats(1, 100))
def test_a_gain_is_never_a_loss(value, spread, threshold, factor):
    small, large = Reading(value, spread), Reading(value * factor, spread)
    assert Change("x", "B/s", RATE, small, large).outcome(threshold) != "worse"
    assert Change("x", "s", TIME, large, small).outcome(threshold) != "worse"


@pytest.fixture
def gate(cli, tmp_path):
    def run(old, new, *options):
        paths = saved(old, tmp_path / "old.json"), saved(new, tmp_path / "new.json")
        outcome = cli("compare", *paths, "--fail-on", "5%", "-o", "gate.md", *options)
        return outcome, (tmp_path / "gate.md").read_text() if outcome.code < 2 else ""

    return run


def card(read=3e12, latency=600, **fields):
    return bench(figure("memory.dram.read", read, **fields), figure("latency.dram", latency, "cycle"))


def row_of(markdown, name):
    return next(line for line in markdown.splitlines() if line.startswith(f"| {name}"))


@pytest.mark.parametrize(
    ("new", "code", "name", "verdict"),
    [
        (card(), 0, "DRAM read", "same"),
        (card(read=2.7e12), 1, "DRAM read", "worse"),
        (card(latency=700), 1, "DRAM latency", "worse"),
        (card(latency=500), 0, "DRAM latency", "better"),
        (card(read=2.7e12, spread=0.2), 0, "DRAM read", "too noisy to tell"),
        (card(read=9e12, status="suspect: above the limit"), 1, "DRAM read", "missing (suspect: above the limit)"),
        (bench(figure("latency.dram", 600, "cycle")), 0, "DRAM read", "missing"),
    ],
)
def test_benches(gate, new, code, name, verdict):
    outcome, markdown = gate(card(), new)
    assert outcome.code == code
    assert row_of(markdown, name).endswith(f"{verdict} |")
    assert ("gate fails" if code else "gate passes") in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 80


def test_without_fail_on_a_loss_exits_0(cli, tmp_path):
    assert cli("compare", saved(card(), tmp_path / "a.json"), saved(card(1e12), tmp_path / "b.json")).code == 0


def test_a_point_of_a_sweep_and_a_figure_without_direction_are_not_gated(gate):
    def swept(factor):
        return bench(
            *card().measurements, figure("memory.sweep", factor, size_bytes=64), figure("latency.l2.size", factor, "B")
        )

    assert gate(swept(100), swept(1))[0].code == 0


def test_each_gpu_of_a_node_is_gated_against_its_own_past(gate):
    def node(last):
        return bench(
            *(figure("memory.dram.read", last if at == 7 else 3e12, device=at) for at in range(8)), devices=[GPU] * 8
        )

    outcome, markdown = gate(node(3e12), node(2e12))
    assert outcome.code == 1
    assert "worse" in row_of(markdown, "GPU 7: DRAM read")


def test_a_gate_with_nothing_to_compare_does_not_pass(gate):
    outcome, _ = gate(card(), bench(figure("transfer.h2d", 5e10)))
    assert (outcome.code, "in common" in outcome.err) == (2, True)


def program(small_s=1e-5, steps=1, more=()):
    kernels = [uncounted(f"big{n}()", 1e-2 * steps, steps) for n in range(4)]
    return profile(*kernels, uncounted("small()", small_s * steps, steps), *more)


def test_one_slower_kernel_fails_unless_it_is_under_the_least_share(gate):
    outcome, markdown = gate(program(), program(2e-5), "--min-share", "0")
    assert (outcome.code, "worse" in row_of(markdown, "small")) == (1, True)
    outcome, markdown = gate(program(), program(2e-5))
    assert (outcome.code, "too small to gate" in row_of(markdown, "small")) == (0, True)


def test_batching_many_launches_into_one_is_judged_over_all_calls(gate):
    many, one = uncounted("add()", 2e-3, 2000, grid=(1, 1, 1)), uncounted("add()", 1e-5, grid=(2000, 1, 1))
    outcome, markdown = gate(profile(many), profile(one))
    assert (outcome.code, "better" in row_of(markdown, "add")) == (0, True)
    assert "2,000 → 1*" in outcome.out and "with *, of all its calls" in " ".join(outcome.out.split())
    assert gate(profile(one), profile(many))[0].code == 1


def test_a_terminal_tells_rows_of_one_name_apart(gate):
    kernels = [uncounted("add()", 1e-3, grid=(blocks, 1, 1)) for blocks in (7, 9)] + [uncounted("mul()", 1e-3)]
    lines = gate(profile(*kernels), profile(*kernels))[0].out.splitlines()
    assert [line.split(",")[0] for line in lines if line.startswith("  grid")] == ["  grid 7", "  grid 9"]


@pytest.mark.parametrize(("call_s", "code"), [(1.5e-6, 0), (1.5e-4, 1)])
def test_a_tenth_of_a_microsecond_is_noise(gate, call_s, code):
    old, new = (uncounted("k()", 100 * call_s * factor, 100).model_copy(update={"spread": 0}) for factor in (1, 1.06))
    assert gate(profile(old), profile(new))[0].code == code


def test_a_longer_run_is_not_a_loss(gate):
    outcome, markdown = gate(program(), program(steps=3))
    assert (outcome.code, "3.00 times the calls" in markdown) == (0, True)


def test_a_new_kernel_that_adds_time_fails_through_the_total(gate):
    outcome, _ = gate(program(), program(more=[uncounted("extra()", 1e-2)]))
    assert (outcome.code, "kernel time rose" in outcome.out) == (1, True)


def test_extra_calls_of_one_kernel_fail_through_the_total(gate):
    old, new = (profile(uncounted("a()", 1e-2 * calls, calls), uncounted("b()", 1e-2)) for calls in (1, 2))
    assert gate(old, new)[0].code == 1


@pytest.mark.parametrize("text", ["five", "-1%", "nan", "inf", "", "5%%"])
def test_a_bad_threshold(cli, text):
    outcome = cli("compare", "a100", "b200", f"--fail-on={text}")
    assert (outcome.code, "not a percentage" in outcome.err) == (2, True)


def test_replaced_kernels_keep_their_old_times_at_80_columns(cli):
    lines = cli("compare", PLAIN, TF32).out.splitlines()
    assert "5 are missing" in " ".join(map(str.strip, lines))
    missing = [line for line in lines if line.startswith("sm80_xmma")]
    assert len(missing) == 5 and all(re.search(r"\d [mµ]s .* missing", line) for line in missing)


def test_a_profile_with_a_long_name_is_not_called_after_a_gpu_that_both_ran_on(cli):
    output = cli("compare", TF32, FUSED).out
    assert re.findall(r"^! (.*?): Of", output, re.MULTILINE) == ["old", "new"]


def test_a_row_that_the_headline_leaves_out_is_marked(cli):
    before = gpuprobe.load("profile-norms-after").document
    slower = [k.model_copy(update={"time_s": 2 * k.time_s}) if k.calls == 1 else k for k in before.kernels]
    storage.save(before.model_copy(update={"kernels": slower}), Path("slower.json"))
    output = cli("compare", "profile-norms-after", "slower.json").out
    assert "no kernel is worse" in " ".join(output.split())
    assert re.search(r"^fill .* \(worse\)", output, re.MULTILINE)
