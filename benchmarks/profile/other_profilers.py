"""`gpuprobe profile` beside torch.profiler, Nsight Systems and Compute: `python -m benchmarks.profile.other_profilers`.

Each one's time ends when a table of kernels is on the terminal. torch.profiler records ten steps. Nsight Systems traces
CUDA alone. Nsight Compute counts the roofline's metrics, for one launch of each kernel and grid.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.profile.first_fix import LIBRARIES, command
from benchmarks.support.profiling import Timed, profile, timed
from benchmarks.support.scorecard import Scorecard

TIMED_OUT = 124


def peers(output: Path, program: list[str]) -> dict[str, list[str]]:
    """Their files' names begin as `output` does."""
    traced = ["--trace", "cuda,nvtx", "--sample", "none", "--cpuctxsw", "none"]
    counted = ["--filter-mode", "per-launch-config", "--launch-count", "1", "--set", "roofline"]
    shown = ["--page", "details", "--print-summary", "per-kernel"]
    return {
        "torch.profiler": [*program, "--torch-profiler", f"{output}-torch.profiler.json"],
        "nsys": ["nsys", "profile", *traced, "--stats", "true", "-f", "true", "-o", f"{output}-nsys", *program],
        "ncu": ["ncu", "--clock-control", "none", *counted, *shown, "-f", "-o", f"{output}-ncu", *program],
    }


def figures(run: Timed, plain: Timed, output: Path, tool: str) -> str:
    files = [path for path in output.parent.glob(f"{output.name}-{tool}.*") if path.suffix != ".sqlite"]
    step, loop = (run.own_line[key] / plain.own_line[key] for key in ("median_step_s", "loop_s"))
    size = f"{sum(path.stat().st_size for path in files) / 1e6:.1f} MB"
    return f"{run.elapsed_s:.1f} s; median step x{step:.2f}, all steps x{loop:.2f}; {size}"


def compare(card: Scorecard, library: str, folder: Path, options: list[str], limit_s: int) -> None:
    program, output = command(library), folder / library
    plain, ours = timed(program), profile(Path(f"{output}-gpuprobe.json"), options, program)
    print(f"{library}: {plain.elapsed_s:.1f} s alone; gpuprobe {figures(ours, plain, output, 'gpuprobe')}", flush=True)
    for tool, words in peers(output, program).items():
        what = f"{library}: time to a report / {tool}'s"
        if not shutil.which(words[0]):
            card.skip(what, "it is not installed")
            continue
        try:
            theirs = timed(["timeout", str(limit_s), *words])
        except subprocess.CalledProcessError as error:
            stopped = error.returncode == TIMED_OUT
            card.skip(what, f"it took over {limit_s} s" if stopped else f"it exited with {error.returncode}")
        else:
            card.check(what, ours.elapsed_s / theirs.elapsed_s, high=1, note=figures(theirs, plain, output, tool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to gpuprobe profile.")
    parser.add_argument("--only", nargs="+", default=LIBRARIES, choices=LIBRARIES)
    parser.add_argument("--limit", type=int, default=300, metavar="SECONDS", help="for each peer")
    (own, options), card = parser.parse_known_args(), Scorecard()
    with tempfile.TemporaryDirectory(prefix="gpuprobe-") as folder:
        for library in own.only:
            try:
                compare(card, library, Path(folder), options, own.limit)
            except subprocess.CalledProcessError as error:
                card.judge(False, f"{library}: {error}")
    card.exit()


if __name__ == "__main__":
    main()
