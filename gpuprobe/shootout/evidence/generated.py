"""The way back from CUDA C++ that a framework wrote to the contender's own lines.

`#line` cannot do it. To nvcc it counts on through whatever the framework added. And where a kernel's statements are
of several files, ptxas gives an inlined call its own line in the file of the statement before. So the kernel is
compiled as the one file that it is, and a statement names its origin in a comment.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from gpuprobe.model.profile.stalls import StalledLine, Stalls, summed

_PLACED = re.compile(r'^#line (\d+) "(.*)"\n((?:[ \t]*#(?!line ).*\n)*)(?:(?!#line )(.*)\n)?', re.MULTILINE)
_ORIGIN = re.compile(r"  // from (.+):(\d+)$")

_Place = tuple[str | None, int | None]


def with_origins(text: str, library: Path) -> str:
    """A `#line` means the next statement alone. Those of the framework's own `library` are dropped."""

    def commented(match: re.Match[str]) -> str:
        number, file, pragmas, statement = match.groups()
        origin = "" if Path(file).is_relative_to(library) else f"  // from {Path(file).name}:{number}"
        return pragmas if statement is None else f"{pragmas}{statement}{origin}\n"

    return _PLACED.sub(commented, text)


def by_origin(stalls: Stalls, texts: Mapping[str, str]) -> Stalls:
    """Statements that came from one line become that line. `texts` are of the files, by name."""
    origins: dict[tuple[str, int], _Place] = {
        (name, at): (found[1], int(found[2]))
        for name in texts.keys() & {Path(line.file).name for line in stalls.lines if line.file}
        for at, statement in enumerate(texts[name].split("\n"), 1)
        if (found := _ORIGIN.search(statement))
    }
    if not origins:
        return stalls

    def origin(file: str | None, line: int | None) -> _Place:
        return origins.get((Path(file or "").name, line or 0), (file, line))

    parts = defaultdict[_Place, list[StalledLine]](list)
    for each in stalls.lines:
        place, shown = origin(each.file, each.line), origin(each.file, each.shown_at)
        shown_at = shown[1] if shown[0] == place[0] and shown != place else None
        parts[place].append(each.model_copy(update={"file": place[0], "line": place[1], "shown_at": shown_at}))
    lines = sorted(map(_merged, parts.values()), key=lambda line: -line.samples)
    positions = {(line.file, line.line): at for at, line in enumerate(lines)}
    moved = {old: positions[origin(line.file, line.line)] for old, line in enumerate(stalls.lines)}
    return stalls.model_copy(update={"lines": lines, "code": [each.renumbered(moved) for each in stalls.code]})


def _merged(parts: list[StalledLine]) -> StalledLine:
    """With the instruction of the part that has the most of the commonest reason."""
    reasons, faults = summed(part.reasons for part in parts), summed(part.faults for part in parts)
    chief = max(parts, key=lambda part: part.reasons.get(next(iter(reasons), ""), 0))
    return chief.model_copy(update={"samples": sum(reasons.values()), "reasons": reasons, "faults": faults})
