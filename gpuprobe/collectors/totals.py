"""The work and the stalls of several kernels together."""

from collections.abc import Sequence

from gpuprobe.model.profile import Kernel, ProfileDocument, Work
from gpuprobe.model.profile.stalls import Stalls, summed
from gpuprobe.roofline.stalls import sampled_functions


def total_work(kernels: Sequence[Kernel]) -> Work | None:
    """Over all their calls. An amount that one of them lacks is unknown."""
    works = [(kernel.calls, kernel.work) for kernel in kernels if kernel.work]
    if not works or len(works) < len(kernels):
        return None

    def total(amounts: list[float | None]) -> float | None:
        known = [calls * amount for (calls, _), amount in zip(works, amounts, strict=True) if amount is not None]
        return sum(known) if len(known) == len(works) else None

    fields: dict[str, object] = {}
    for name, first in works[0][1]:
        values = [getattr(work, name) for _, work in works]
        if isinstance(first, bool):
            fields[name] = any(values)
        elif isinstance(first, dict):
            sums = {key: total([value.get(key) for value in values]) for key in first}
            fields[name] = {key: amount for key, amount in sums.items() if amount is not None}
        else:
            fields[name] = first if name == "origin" else total(values)
    return Work.model_validate(fields)


def total_stalls(document: ProfileDocument) -> Stalls | None:
    """Samples come at a steady rate, so those of several kernels add up. The machine code is the heaviest one's."""
    parts = [stalls for _, stalls in sampled_functions(document)]
    if len(parts) < 2:
        return next(iter(parts), None)
    lines = sorted((line for part in parts for line in part.lines), key=lambda line: -line.samples)
    positions = {id(line): position for position, line in enumerate(lines)}
    moved = {old: positions[id(line)] for old, line in enumerate(parts[0].lines)}
    return Stalls(
        samples=sum(part.samples for part in parts),
        reasons=summed(part.reasons for part in parts),
        lines=lines,
        code=[each.renumbered(moved) for each in parts[0].code],
        sources=[excerpt for part in parts for excerpt in part.sources],
        missing=None if any(line.file for line in lines) else parts[0].missing,
    )
