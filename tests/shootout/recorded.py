"""Shootouts put together from kernels that were really counted, each beside its mended form."""

import json
from pathlib import Path

import gpuprobe
from gpuprobe.model.shootout import Contest, Entry, ShootoutDocument
from gpuprobe.reports.pages.whole import pages_of
from gpuprobe.shootout.evidence.examination import examination_of

RECORDED = Path(__file__).parents[1] / "roofline" / "recorded"
PAIRS = json.loads((RECORDED / "pairs" / "times.json").read_text())


def profile_of(name):
    return gpuprobe.load(next(RECORDED.rglob(f"{name}.json*"), name)).document


def kernel_of(profile, name=""):
    return max((each for each in profile.kernels if name in each.name), key=lambda each: each.time_s)


def entry_of(contender, kernel):
    entry = Entry(contender=contender, time_s=kernel.time_s / kernel.calls, kernel=kernel.name, launch=kernel.launch)
    entry.kernel_count, entry.examination = 1, examination_of(entry, kernel, [], {})
    return entry


def shootout_of(profile, *entries, size_bytes=1, **more):
    work = {"flops": 1, "size_bytes": size_bytes, "precision": "fp32", "roof": "memory.dram"} | more
    contest = Contest(workload="norms", sizes={"n": 1}, dtype="fp32", entries=list(entries), **work)
    return ShootoutDocument(devices=profile.devices, ceilings=profile.ceilings, contests=[contest])


def blocks_of(document):
    return {block.title: block for page in pages_of(document) for block in page.blocks}


def reasons_of(document, contest=None):
    return dict(blocks_of(document)[f"The gaps at {(contest or document.contests[0]).shape_text}"].lines)
