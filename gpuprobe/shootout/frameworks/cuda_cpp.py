"""CUDA C++: a kernel alone through NVRTC, or a file with its own host code through nvcc."""

import hashlib
import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuprobe.errors import InputError
from gpuprobe.files import cache_key, cached
from gpuprobe.machine_code import compilers
from gpuprobe.model.document import Scalar
from gpuprobe.shootout.builds import Build, Setting, combinations

_TYPES = {"fp16": "__half", "bf16": "__nv_bfloat16", "fp32": "float"}
_PREFIX = "// gpuprobe:"
_FORMS = "Write `workload NAME`, `flags FLAG...` or `tune NAME=VALUE,VALUE...` after it."


def _defines(dtype: str, macros: Mapping[str, Scalar]) -> list[str]:
    return [f"-D{name}={value}" for name, value in {"ELEMENT": _TYPES[dtype], **macros}.items()]


def kernel(source: Path, name: str, dtype: str, architecture: str, **macros: Scalar) -> Build:
    started = time.monotonic()
    cubin = compilers.with_nvrtc(source, architecture, ["-lineinfo", *_defines(dtype, macros)], ptx=False).cubin
    compile_s = time.monotonic() - started
    compiled = compilers.with_nvrtc(source, architecture, _defines(dtype, macros))
    return Build(cubin=cubin, compiler=compiled.compiler, compile_s=compile_s, texts={"PTX": compiled.ptx}, kernel=name)


def generated(text: str, name: str, architecture: str, flags: Sequence[str], started: float) -> Build:
    """Of the source that another compiler wrote, having `started` then."""
    with tempfile.TemporaryDirectory(prefix="gpuprobe-") as scratch:
        source = Path(scratch, f"{name}.cu")
        source.write_text(text, encoding="utf-8")
        made = compilers.with_nvcc(source, architecture, ["-O3", "-lineinfo", "--use_fast_math", *flags])
    compile_s = time.monotonic() - started
    texts = {"PTX": made.ptx, source.name: text}
    return Build(cubin=made.cubin, compiler=made.compiler, compile_s=compile_s, texts=texts)


def library(source: Path, dtype: str, architecture: str, flags: Sequence[str], setting: Setting) -> Build:
    """Cached, as a template library takes a minute to compile. The key holds every header's content."""
    flags = ["-O3", "-lineinfo", *flags, *_defines(dtype, setting)]

    def build() -> bytes:
        started = time.monotonic()
        made = compilers.with_nvcc(source, architecture, flags, library=True)
        built = Build(cubin=made.cubin, compiler=made.compiler, compile_s=time.monotonic() - started)
        built.library, built.texts = made.library, {"PTX": made.ptx}
        return built.model_dump_json().encode()

    files = compilers.included_files(source, architecture, flags)
    digests = (hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file())
    key = cache_key(compilers.version_of(compilers.find_tool("nvcc")), architecture, *flags, *digests)
    return Build.model_validate_json(cached("shootout", key, build))


@dataclass(frozen=True)
class Directives:
    """What a file says of itself in comments that begin with `// gpuprobe:`."""

    workload: str | None
    flags: list[str]
    settings: list[Setting]


def directives_of(source: Path) -> Directives:
    workload, flags, settings = None, [], []
    for number, line in enumerate(source.read_text(encoding="utf-8", errors="replace").splitlines(), 1):
        if not line.lstrip().startswith(_PREFIX):
            continue
        try:
            words = shlex.split(line.lstrip().removeprefix(_PREFIX))
        except ValueError:
            words = []
        match words:
            case ["workload", name]:
                workload = name
            case ["flags", *more]:
                flags += more
            case ["tune", *axes] if axes and all(axis.partition("=")[2] for axis in axes):
                pairs = (axis.split("=", 1) for axis in axes)
                settings += combinations(**{name: tuple(map(_value, values.split(","))) for name, values in pairs})
            case _:
                raise InputError(f"{source.name} has a bad `{_PREFIX}` comment on line {number}.", _FORMS)
    return Directives(workload, flags, settings or [{}])


def _value(text: str) -> Scalar:
    return int(text) if text.isdecimal() else text
