"""What it costs to profile examples/gpt.py, beside ncu: `python -m benchmarks.profile_gpt`.

The GPU's roofs are measured first if they are not cached, as that happens only once on a machine.
"""

import re
import subprocess
import time

from benchmarks.profiling import GPT, Profiled, build, output_folder, profile, step_ms
from benchmarks.scorecard import Scorecard
from gpuprobe.api.roofs import has_own_roofs
from gpuprobe.readers.ncu.program import find_ncu
from gpuprobe.runtime.backends import find_backend

STEPS, MOST_S, LEAST_COUNTED = 20, 40.0, 0.99
LAYERS, WIDTH, BATCH, LENGTH, VOCABULARY = 4, 768, 8, 1024, 32768
NCU_LAUNCHES = 50

# Forward, and twice that backward.
LINEAR_OPS = 3 * 2 * BATCH * LENGTH * (LAYERS * 12 * WIDTH**2 + WIDTH * VOCABULARY)
# Two products forward and five backward, over the causal half. Tiles on the diagonal are computed whole.
ATTENTION_OPS = LAYERS * 7 * 2 * BATCH * LENGTH**2 * WIDTH / 2
TILE_SURPLUS = 0.25


def check_arithmetic(card: Scorecard, run: Profiled) -> None:
    totals = {True: 0.0, False: 0.0}
    for kernel in run.document.kernels:
        is_attention = bool(re.search("flash|fmha|sdpa", kernel.name))
        totals[is_attention] += kernel.counted_calls * ((kernel.work and kernel.work.tensor_ops) or 0)
    linear, attention = totals[False] / (STEPS * LINEAR_OPS), totals[True] / (STEPS * ATTENTION_OPS)
    card.check("linear layers: tensor operations / model's", linear, 0.97, 1.03)
    card.check("attention: the same / its causal half", attention, 1, 1 + TILE_SURPLUS)


def check_longer_run(card: Scorecard, short: Profiled, long: Profiled) -> None:
    """The program runs twice. Its start-up and the counting vary by a second or two from run to run."""
    own_s = 2 * 9 * STEPS * step_ms(long.output) / 1e3
    added_s = long.elapsed_s - short.elapsed_s
    text = f"{10 * STEPS} steps add {added_s:.1f} s, of which the program's own is {own_s:.1f} s"
    met = added_s <= own_s + 0.1 * short.elapsed_s and long.counted_share >= LEAST_COUNTED
    card.judge(met, f"{text}; {long.counted_share:.2%} counted")


def ncu_seconds_a_launch() -> float:
    """Between its lines for the first launch and the last, which leaves out the start-up."""
    options = ["--set", "roofline", "--clock-control", "none", "--launch-skip", "400", "--kill", "yes"]
    command = [str(find_ncu()), *options, "--launch-count", str(NCU_LAUNCHES), *GPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ncu:
        assert ncu.stdout
        times = [time.monotonic() for line in ncu.stdout if line.startswith("==PROF== Profiling")]
    assert len(times) == NCU_LAUNCHES
    assert times[-1] - times[0] > 1, "ncu held back its output"
    return (times[-1] - times[0]) / (len(times) - 1)


def main() -> None:
    folder, card = output_folder(__doc__), Scorecard()
    if not has_own_roofs(find_backend().devices()[0]):
        profile(folder / "roofs.json", ["--collector", "none"], [build("benchmarks/programs/known_work.cu")])
    short = profile(folder / "gpt.json", [], [*GPT, "--steps", str(STEPS)])
    launches = sum(kernel.calls for kernel in short.document.kernels)
    assert short.document.timeline
    note = f"{launches:,} launches; the first of the program's two runs took {short.document.timeline.wall_s:.1f} s"
    card.check(f"{STEPS} steps, s", short.elapsed_s, high=MOST_S, note=note)
    card.check("share of GPU time counted", short.counted_share, low=LEAST_COUNTED)
    check_arithmetic(card, short)
    check_longer_run(card, short, profile(folder / "gpt-long.json", [], [*GPT, "--steps", str(10 * STEPS)]))
    launch_s = ncu_seconds_a_launch()
    print(
        f"ncu --set roofline: {launch_s:.2f} s a launch over {NCU_LAUNCHES}. Extrapolated to all launches: "
        f"{launch_s * launches:,.0f} s, {launch_s * launches / short.elapsed_s:.0f} times as long."
    )
    card.exit()


if __name__ == "__main__":
    main()
