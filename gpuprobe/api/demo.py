"""Every report, made from the results that ship with gpuprobe."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from gpuprobe.api.compare.few import MOST_GPUS, Options, compare
from gpuprobe.api.results import ProfileResult
from gpuprobe.comparison.benches import Gpu
from gpuprobe.errors import InputError
from gpuprobe.files import require_writable, write_atomically
from gpuprobe.model import references, storage
from gpuprobe.model.bench import BenchDocument
from gpuprobe.model.profile import ProfileDocument
from gpuprobe.reports.html.render import Link, index_html, to_html
from gpuprobe.reports.output import is_report
from gpuprobe.reports.page import Notes, Page, Ranking, Report, Section
from gpuprobe.reports.pages.whole import report_of
from gpuprobe.units import quantity

RECORDED = "Recorded results that ship with gpuprobe. Nothing here was measured on this machine."

_INDEX = "index.html"
_FAULTY, _MENDED = "profile-transformer-before", "profile-transformer-tf32"  # they differ by the first fix alone
_BEFORE, _AFTER = "-before", "-after"


@dataclass(frozen=True)
class Demo:
    index: Path
    tour: list[tuple[str, Page]]  # for a terminal: what was done, and the start of what it gave


@dataclass(frozen=True)
class _Item:
    file: str
    question: str
    command: str
    report: Report


def write_demo(folder: Path) -> Demo:
    paths = references.paths()
    documents = {name: storage.read(path) for name, path in paths.items()}
    documents = dict(sorted(documents.items(), key=lambda item: "h100" in item[0]))  # the tutorial's GPU comes first
    benches = {name: document for name, document in documents.items() if isinstance(document, BenchDocument)}
    recorded = [name for name, document in benches.items() if not Gpu(name, document).published]
    require_writable(folder / _INDEX)
    items = list(_items(documents, recorded, [name for name in benches if name not in recorded]))
    for path in (folder / name for name in (_INDEX, *(item.file for item in items))):
        if path.exists() and not is_report(path):
            raise InputError(f"{path} exists and is not a gpuprobe report.", "Name another folder with -o.")
    for item in items:
        write_atomically(folder / item.file, to_html(item.report, RECORDED, _INDEX))
    links = [Link(item.file, item.question, item.command, item.report.pages[0]) for item in items]
    write_atomically(folder / _INDEX, index_html(links, RECORDED))
    return Demo(
        folder / _INDEX, list(_tour({item.file: item.report.pages[0] for item in items}, documents, recorded[0]))
    )


def _tour(pages: dict[str, Page], documents: dict[str, storage.AnyDocument], gpu: str) -> Iterator[tuple[str, Page]]:
    bench, profile, change = (pages[f"{name}.html"] for name in (gpu, _FAULTY, "first-fix"))
    roofs = [block for block in bench.blocks if block is bench.main_grid]
    yield "$ gpuprobe bench", replace(bench, sections=[Section("", [*roofs])])

    fixes = [replace(block, first=1) for block in profile.blocks if isinstance(block, Ranking)]
    command = "$ gpuprobe profile -o before.json -- python examples/tutorial/model.py"
    yield command, replace(profile, sections=[Section("Fix first", [*fixes])])

    before, after = (ProfileResult(cast(ProfileDocument, documents[name])) for name in (_FAULTY, _MENDED))
    old_s, new_s = (cast(float, each.table("steps").rows[0]["step_s"]) for each in (before, after))
    first = fixes[0].entries[0]
    gains = [("Foretold", f"{first.gain} a step ({first.bounds})"), ("Measured", quantity(old_s - new_s, "s"))]
    command = "With that line added, and profiled again:\n$ gpuprobe compare before.json after.json"
    yield command, replace(change, facts=[], sections=[Section("", [Notes("", gains)])])


def _items(documents: dict[str, storage.AnyDocument], recorded: list[str], published: list[str]) -> Iterator[_Item]:
    def whole(name: str, question: str) -> _Item:
        return _Item(f"{name}.html", question, f"gpuprobe report {name}", report_of([documents[name]]))

    def compared(file: str, question: str, *names: str) -> _Item:
        # By path, as a file of the user's with a reference's name would win over the name.
        report = compare([str(references.paths()[name]) for name in names], Options(), names).report
        return _Item(f"{file}.html", question, f"gpuprobe compare {' '.join(names)}", report)

    profiles = [name for name, document in documents.items() if document.kind == "profile"]
    changed = [name.removesuffix(_BEFORE) for name in profiles if name.removesuffix(_BEFORE) + _AFTER in profiles]
    programs = [name for name in profiles if not name.endswith((_BEFORE, _AFTER))]
    yield whole(_FAULTY, "Which line should I fix first?")
    yield compared("first-fix", "Did that fix save what was foretold?", _FAULTY, _MENDED)
    yield from (whole(name, "Where does a training step go?") for name in programs[:1])
    yield from (whole(name, "What can this GPU really do?") for name in recorded[:1])
    yield compared("gpus", "Which GPU is faster?", *[*recorded, *published][:MOST_GPUS])
    shootouts = [name for name, document in documents.items() if document.kind == "shootout"]
    yield from (whole(name, "Which kernel framework is faster?") for name in shootouts)
    watches = [name for name, document in documents.items() if document.kind == "watch"]
    yield from (whole(name, "How well does a running job use its GPU?") for name in watches)
    for stem in changed:
        if stem + _BEFORE != _FAULTY:
            yield whole(stem + _BEFORE, "Why is this kernel slow?")
        yield compared(stem, "Did my change help?", stem + _BEFORE, stem + _AFTER)
    for name in programs[:1]:
        here = {device.name for device in documents[name].devices}
        others = [other for other in (*recorded, "b200") if documents[other].devices[0].name not in here]
        yield compared("what-if", "What would another GPU bring?", name, others[0])
    yield from (whole(name, "What can this GPU really do?") for name in recorded[1:])
    yield from (whole(name, "What should I fix first?") for name in programs[1:])
