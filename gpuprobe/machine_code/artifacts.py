"""A compiler's output, and the kernels in it."""

import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from elftools.elf.elffile import ELFFile

from gpuprobe.errors import GpuprobeError, InputError
from gpuprobe.machine_code import amdgcn, mix, resources, sass
from gpuprobe.machine_code.listing import Listing
from gpuprobe.machine_code.resources import DAMAGE
from gpuprobe.model.code import Code
from gpuprobe.model.document import Notice
from gpuprobe.model.profile import Launch

_QUOTED_FOLDERS = re.compile(r'"/[^"\n]*/')  # debugging records name the source's folder, and so its owner
_DEBUG_DIRECTORY = re.compile(r'directory: "[^"\n]*"')
_DEBUG_SECTIONS = re.compile(r"^\s*\.section\s+\.debug_.*", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Artifact:
    name: str  # for people
    binary: bytes | None  # a cubin or an AMD code object
    texts: dict[str, str] = field(default_factory=dict)
    threads: int | None = None  # in a block, where the binary does not say
    dynamic_shared_bytes: int = 0
    backend: str | None = None
    architecture: str | None = None  # where there is no binary to say


def symbols_of(artifact: Artifact) -> list[str]:
    """At a glance, for choosing among thousands. Only a kernel has a bank of arguments, or a descriptor."""
    if artifact.binary is None:
        return [artifact.name]
    found = re.findall(rb"\.nv\.constant0\.([^\0]+)", artifact.binary)
    found = found or [name[:-3] for name in artifact.binary.split(b"\0") if name.endswith(b".kd")]
    return [name.decode(errors="replace") for name in dict.fromkeys(found)]


def kernels_of(artifact: Artifact, warn: Callable[[Notice], None], only: Collection[str] | None = None) -> list[Code]:
    """Where the code cannot be disassembled, its resources are still read, and `warn` is told why."""
    texts = {title: _without_debugging(text) for title, text in artifact.texts.items()}
    if artifact.binary is None:
        launch = Launch(block=(artifact.threads, 1, 1) if artifact.threads else None)
        code = Code(name=artifact.name, architecture=artifact.architecture, backend=artifact.backend, launch=launch)
        code.texts, code.features = texts, mix.features_of_ptx(texts["PTX"]) if "PTX" in texts else None
        return [code]
    found, nvidia = _resources(artifact.binary, artifact.name)
    launches = {symbol: launch for symbol, launch in found.kernels.items() if only is None or symbol in only}
    if not launches:
        return []
    try:
        symbols = list(launches) if launches != found.kernels else []
        listings = sass.disassemble(artifact.binary, symbols) if nvidia else amdgcn.disassemble(artifact.binary)
    except GpuprobeError as error:
        warn(Notice(id="no-disassembly", text=f"No instructions were read. {error.cause}", remedy=error.remedy))
        listings = {}
    kernels = []
    for symbol, launch in launches.items():
        launch.shared_bytes = (launch.shared_bytes or 0) + artifact.dynamic_shared_bytes
        launch.block = (artifact.threads, 1, 1) if artifact.threads else launch.block
        code = Code(name=symbol, architecture=found.architecture, backend=artifact.backend, launch=launch)
        code.texts = {title: _ptx_of(symbol, text) if title == "PTX" else text for title, text in texts.items()}
        code.features = mix.features_of_ptx(code.texts["PTX"]) if "PTX" in texts else None
        if symbol in listings:
            _add_instructions(code, listings[symbol], "SASS" if nvidia else "AMDGCN")
        kernels.append(code)
    return kernels


def _resources(binary: bytes, name: str) -> tuple[resources.Resources, bool]:
    try:
        parsed = ELFFile(io.BytesIO(binary))
        if parsed["e_machine"] not in ("EM_CUDA", "EM_AMDGPU"):
            raise InputError(f"{name} is code for a CPU.")
        nvidia = parsed["e_machine"] == "EM_CUDA"
        return (resources.of_cubin if nvidia else resources.of_code_object)(parsed), nvidia
    except DAMAGE as error:
        raise InputError(f"{name} is cut short or damaged.", "Copy or compile it again.") from error


def _add_instructions(code: Code, listing: Listing, title: str) -> None:
    code.mix, code.loop_mix = mix.mix_of(listing), mix.mix_of(mix.main_loop(listing))
    code.instructions, code.spill_instructions = sum(code.mix.values()), code.mix.get("local memory", 0)
    code.load_bytes, code.store_bytes = mix.widths_of(listing, "global load"), mix.widths_of(listing, "global store")
    code.bytes_in_flight = mix.bytes_in_flight(listing)
    code.features, code.serialised = mix.features_of(listing), mix.is_serialised(listing)
    code.texts = {title: "\n".join(listing.lines) or _printed(listing)} | {
        other: text for other, text in code.texts.items() if other != title
    }


def _printed(listing: Listing) -> str:
    lines = (
        f"{position:>5}  {each.opcode:<24} {each.operands}"
        + f"  // back to {each.loops_to}" * (each.loops_to is not None)
        for position, each in enumerate(listing.instructions)
    )
    return "\n".join(map(str.rstrip, lines))


def _without_debugging(text: str) -> str:
    return _DEBUG_DIRECTORY.sub('directory: ""', _QUOTED_FOLDERS.sub('"', _DEBUG_SECTIONS.sub("", text)))


def _ptx_of(symbol: str, ptx: str) -> str:
    """The head of the file, and one kernel of it."""
    head, *entries = re.split(r"^(?=(?:\.\w+\s+)*\.entry\s)", ptx, flags=re.MULTILINE)
    return head + "".join(entry for entry in entries if re.match(rf"[^(]*\s{re.escape(symbol)}\s*\(", entry))
