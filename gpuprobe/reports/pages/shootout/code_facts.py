"""What is said of a compiled kernel."""

from itertools import groupby
from math import prod

from gpuprobe.comparison.contenders import occupancy_of
from gpuprobe.machine_code.mix import AMD_FEATURES, NVIDIA_FEATURES
from gpuprobe.model.code import Code
from gpuprobe.model.document import Device
from gpuprobe.model.profile import Launch
from gpuprobe.phrases import plural
from gpuprobe.units import percent, quantity

_BACK_ENDS = {"ptx": "Triton through PTX", "amdgcn": "Triton through AMDGCN", "tile-ir": "Triton through Tile IR"}
_LIMITERS = {"warps": "warp slots", "shared": "shared memory", "blocks": "block slots"}
_USUAL_BLOCKS = (128, 256, 512, 1024)


def facts_of(code: Code, device: Device) -> dict[str, str]:
    """What is not known is left out."""
    launch, disassembled = code.launch, code.instructions is not None
    scalar = f", and {launch.scalar_registers} scalar" if launch.scalar_registers else ""
    facts = {
        "Compiler": _BACK_ENDS.get(code.backend or ""),
        "Threads": launch.block and f"{prod(launch.block):,}",
        "Registers": launch.registers is not None and f"{launch.registers}{scalar}",
        "Spills": _spills(code),
        "Shared memory": launch.shared_bytes is not None and quantity(launch.shared_bytes, "B"),
        "Occupancy": _occupancy(launch, device),
        "Instructions": disassembled and f"{code.instructions:,}",
        "Main loop": code.loop_mix and f"{sum(code.loop_mix.values()):,} instructions",
        "Serialised": code.serialised and "each wgmma is waited for before the next is issued",
        "Global loads": disassembled and _widths(code.load_bytes),
        "Loads in flight": code.bytes_in_flight and f"{code.bytes_in_flight} B",
        "Global stores": disassembled and _widths(code.store_bytes),
    }
    return {name: str(value) for name, value in facts.items() if value}


def features_of(code: Code) -> dict[str, bool]:
    names = AMD_FEATURES if str(code.architecture).startswith("gfx") else NVIDIA_FEATURES
    return {} if code.features is None else {name: name in code.features for name in names}


def _spills(code: Code) -> str | None:
    local_bytes, count = code.launch.local_bytes, code.spill_instructions
    if not local_bytes:
        return None if local_bytes is None else "none"
    return f"{quantity(local_bytes, 'B')} of local memory" + f", {count} instructions" * bool(count)


def _widths(counts: dict[int, int]) -> str:
    return ", ".join(f"{count} × {size_bytes} B" for size_bytes, count in counts.items()) or "none"


def _occupancy(launch: Launch, device: Device) -> str | None:
    if found := occupancy_of(launch, device):
        blocks = plural(found.blocks_per_multiprocessor, "block")
        return f"{percent(found.theoretical)}: {blocks}, limited by {_LIMITERS.get(found.limiter, found.limiter)}"
    if launch.block:
        return None
    tried = {size: occupancy_of(launch.model_copy(update={"block": (size, 1, 1)}), device) for size in _USUAL_BLOCKS}
    known = {f"{size:,}": percent(each.theoretical) for size, each in tried.items() if each}
    spans = ((share, list(sizes)) for share, sizes in groupby(known, known.get))
    shares = [f"{share} at {' to '.join(dict.fromkeys([sizes[0], sizes[-1]]))}" for share, sizes in spans]
    return f"{', '.join(shares)} threads" if shares else None
