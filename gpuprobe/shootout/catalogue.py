"""Who competes in each workload, what they need, and the user's own contenders."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from gpuprobe.errors import InputError
from gpuprobe.model.document import Device
from gpuprobe.shootout.workloads import FILES

_FOLDER = Path(__file__).parent / "contenders"
_CUTLASS_HEADERS = "cutlass_library/source/include"


@dataclass(frozen=True)
class Framework:
    name: str = ""
    needs: str | None = None  # a path under site-packages that shows it to be installed
    distributions: tuple[str, ...] = ()  # the first that is installed gives its version
    remedy: str = ""
    capabilities: range | None = None  # NVIDIA's chips that it runs on; None for any vendor's
    compiles: bool = True  # else its kernels come ready-made
    exports: bool = False  # it compiles with no GPU, and only the driver runs the result
    tile_ir: bool = False
    oldest: str = ""  # the release that the contender was written for. An older one is skipped.
    searches: bool = False  # a first call may tune for minutes
    budgeted: bool = False  # its `run` takes a `deadline` for that, on the monotonic clock

    def installed_at(self) -> Path | None:
        places = (Path(site, self.needs or "") for site in sys.path if site)
        return next((path for path in places if path.exists()), None)

    def release(self) -> str | None:
        return next((each.version for name in self.distributions for each in metadata.distributions(name=name)), None)

    def version_with(self, compiler: str | None) -> str | None:
        """The installed version, and the compiler's if that is another program."""
        release = None if compiler and self.name in compiler else self.release()
        own = release and f"{self.name} {release}"
        return ", ".join(filter(None, (own, compiler))) or None


_NVIDIA, _HOPPER = range(1000), range(90, 91)
_TRITON_NAMES = ("triton", "triton-rocm", "pytorch-triton-rocm", "pytorch-triton")
_TORCH = Framework("PyTorch", "torch", ("torch",), "pip install torch", compiles=False)
_TRITON = Framework("Triton", "triton", _TRITON_NAMES, "pip install triton")
_TMA = replace(_TRITON, needs="triton/tools/tensor_descriptor.py", remedy="pip install 'triton>=3.4'")
_TILE_IR = replace(
    _TRITON,
    name="Triton's Tile IR back end",
    needs="triton/backends/tileir",
    remedy="build github.com/triton-lang/Triton-to-tile-IR",
    capabilities=range(80, 1000),
    tile_ir=True,
)
_CUDA_CPP = Framework("CUDA C++", capabilities=_NVIDIA, exports=True)
_CUTILE = Framework(
    "cuTile", "cuda/tile", ("cuda-tile",), "pip install 'cuda-tile[tileiras]'", range(80, 1000), exports=True
)
_CUTE_DSL = Framework(
    "CuTe DSL", "cutlass/cute", ("nvidia-cutlass-dsl",), "pip install nvidia-cutlass-dsl", range(80, 1000), exports=True
)
_CUTLASS = Framework(
    "CUTLASS", _CUTLASS_HEADERS, ("nvidia-cutlass",), "pip install nvidia-cutlass", _HOPPER, exports=True
)
_CUTE_DSL_GEMM = replace(_CUTE_DSL, remedy="pip install -U nvidia-cutlass-dsl", capabilities=_HOPPER, oldest="4.9")
_GLUON = replace(_TRITON, name="Gluon", remedy="pip install 'triton==3.6.*'", capabilities=_HOPPER, oldest="3.6")
# Of later releases, 1.5.2 does not import beside PyTorch 2.11, nor 1.6 under Python 3.11.
_HELION = Framework(
    "Helion", "helion", ("helion",), "pip install helion==1.5.0", oldest="1.5", searches=True, budgeted=True
)
_HELION_TMA = replace(_HELION, capabilities=range(90, 1000))
_TILELANG = Framework(
    "TileLang", "tilelang", ("tilelang",), "pip install -U tilelang", range(80, 1000), exports=True, oldest="0.1.16"
)
_TVM = Framework(
    "TVM",
    "tvm/backend/cuda",
    ("apache-tvm",),
    "pip install -U apache-tvm",
    range(80, 1000),
    exports=True,
    oldest="0.27",
)
_TENSORRT_NAMES = ("tensorrt", "tensorrt-cu13", "tensorrt-cu12")
_TENSORRT = Framework(
    "TensorRT", "tensorrt", _TENSORRT_NAMES, "pip install -U tensorrt", _NVIDIA, oldest="11.4", searches=True
)
_CUBLAS = Framework("cuBLAS", None, ("nvidia-cublas", "nvidia-cublas-cu12"), "", _NVIDIA, compiles=False)
_CUDNN = Framework("cuDNN", None, ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"), "", _NVIDIA, compiles=False)

_STREAMING = {
    "cuda-cpp": ("cuda_cpp.py", _CUDA_CPP),
    "triton": ("triton_.py", _TRITON),
    "triton-tile-ir": ("triton_.py", _TILE_IR),
    "cutile": ("cutile.py", _CUTILE),
    "cute-dsl": ("cute_dsl.py", _CUTE_DSL),
    "torch": ("torch_.py", _TORCH),
}
_FOR_ANY_FILE = {
    "torch": ("../any/torch_.py", _TORCH),
    "torch-compile": ("../any/torch_compile.py", replace(_TORCH, compiles=True)),
}
_BUILT_IN = {
    "rmsnorm": {"triton": ("triton_.py", _TRITON)} | _FOR_ANY_FILE,
    "vector-add": _STREAMING,
    "softmax": _STREAMING
    | {
        "torch-compile": ("torch_compile.py", replace(_TORCH, compiles=True)),
        "cudnn": ("cudnn.py", _CUDNN),
        "helion": ("helion_.py", _HELION),
        "tilelang": ("tilelang_.py", _TILELANG),
        "tvm": ("tvm_.py", _TVM),
        "tensorrt": ("tensorrt_.py", _TENSORRT),
    },
    "gemm": {
        "cublas": ("cublas.py", _CUBLAS),
        "cutlass": ("cutlass.cu", _CUTLASS),
        "cutile": ("cutile.py", _CUTILE),
        "triton": ("triton_.py", _TRITON),
        "triton-tma": ("triton_tma.py", _TMA),
        "triton-tile-ir": ("triton_tma.py", _TILE_IR),
        "torch": ("torch_.py", _TORCH),
        "cute-dsl": ("cute_dsl.py", _CUTE_DSL_GEMM),
        "gluon": ("gluon.py", _GLUON),
        "helion": ("helion_.py", _HELION_TMA),
        "tilelang": ("tilelang_.py", replace(_TILELANG, capabilities=_HOPPER)),
        "tvm": ("tvm_.py", replace(_TVM, capabilities=_HOPPER)),
        "tensorrt": ("tensorrt_.py", _TENSORRT),
    },
    "attention": {
        "torch-flash": ("torch_flash.py", _TORCH),
        "torch-cudnn": ("torch_cudnn.py", _CUDNN),
        "triton": ("triton_.py", _TMA),
        "triton-tile-ir": ("triton_.py", _TILE_IR),
        "cutile": ("cutile.py", _CUTILE),
        "helion": ("helion_.py", _HELION_TMA),
        "tilelang": ("tilelang_.py", replace(_TILELANG, capabilities=_HOPPER)),
        "tensorrt": ("tensorrt_.py", _TENSORRT),
    },
}
# A user's file could always have these names, so it keeps its id and takes the built-in contender's place.
_YIELDING = re.compile(r"\S+ (gluon|helion|tilelang|tvm|tensorrt)|gemm cute-dsl")


@dataclass(frozen=True)
class Contender:
    id: str
    workload: str
    file: Path
    framework: Framework
    users: bool = False
    flags: list[str] = field(default_factory=list)  # for nvcc

    @property
    def sources(self) -> list[Path]:
        """A built-in CUDA C++ contender is a kernel, and a few lines that launch it."""
        kernel = self.file.with_suffix(".cu")
        return list(dict.fromkeys([self.file, *([kernel] if kernel.exists() and not self.users else [])]))

    def source_texts(self) -> dict[str, str]:
        """By the files' names."""
        return {path.name: path.read_text(encoding="utf-8", errors="replace") for path in self.sources}

    def why_unfit(self, device: Device) -> str | None:
        capabilities = self.framework.capabilities
        if capabilities is None:
            return None
        if device.vendor != "nvidia":
            return "it runs on NVIDIA's GPUs only"
        if int(str(device.architecture).removeprefix("sm_")) not in capabilities:
            later = " or later" * (len(capabilities) > 1)
            return f"it needs sm_{capabilities[0]}{later}, and this GPU is {device.architecture}"
        return None

    def why_missing(self) -> str | None:
        framework = self.framework
        if framework.needs and not framework.installed_at():
            return f"{framework.name} is not installed: {framework.remedy}"
        if framework.oldest and (release := framework.release()) and _numbers(release) < _numbers(framework.oldest):
            return f"{framework.name} {release} is older than {framework.oldest}: {framework.remedy}"
        return None


def _numbers(release: str) -> list[int]:
    return [int(each) for each in re.findall("[0-9]+", release)]


def built_in(workload: str, source: Path | None = None) -> list[Contender]:
    """`source` is the file that defines the workload. A user's may have the name of a built-in one."""
    listed = _FOR_ANY_FILE if source and source != FILES.get(workload) else _BUILT_IN[workload]
    folder = _FOLDER / workload.replace("-", "_")
    headers = [f"-I{path}" for path in [_CUTLASS.installed_at()] if path]
    return [
        Contender(name, workload, (folder / file).resolve(), framework, flags=headers if framework is _CUTLASS else [])
        for name, (file, framework) in listed.items()
    ]


def id_of(file: Path) -> str:
    return re.sub(r"[\W_]+", "-", file.stem.lower()).strip("-") or "unnamed"


def users_contender(file: Path, flags: Sequence[str]) -> Contender:
    """Its id is its file's name. Its workload is known once it has been loaded."""
    if file.suffix not in (".py", ".cu"):
        raise InputError(f"{file} is neither a Python nor a CUDA C++ file.", "Name a .py or a .cu file.")
    if not file.is_file():
        raise InputError(f"The contender {file} does not exist.", "Check the path.")
    framework = _CUDA_CPP if file.suffix == ".cu" else Framework()
    return Contender(id_of(file), "", file.absolute(), framework, users=True, flags=list(flags))


def line_up(
    workloads: Sequence[str], users: Sequence[Contender], only: Sequence[str], files: Mapping[str, Path] = {}
) -> list[Contender]:
    """`only` keeps the built-in contenders whose ids are, or begin with, one of its words."""
    known = [contender for workload in workloads for contender in built_in(workload, files.get(workload))]
    yielding = set(filter(_YIELDING.fullmatch, (f"{each.workload} {each.id}" for each in users)))
    known = [each for each in known if f"{each.workload} {each.id}" not in yielding]
    for word in only:
        if not any(f"{each.id}-".startswith(f"{word}-") for each in (*known, *users)):
            choices = ", ".join(dict.fromkeys(contender.id for contender in known))
            raise InputError(f"No contender of {' or '.join(workloads)} is named {word!r}.", f"Choose from {choices}.")
    chosen = [each for each in known if not only or any(f"{each.id}-".startswith(f"{word}-") for word in only)]
    for contender in users:
        taken = {each.id for each in (*known, *chosen) if each.workload == contender.workload}
        names = (f"{contender.id}{f'-{n}' * (n > 1)}" for n in range(1, len(taken) + 2))
        chosen.append(replace(contender, id=next(name for name in names if name not in taken)))
    return sorted(chosen, key=lambda contender: workloads.index(contender.workload))


def lines_of_code(contender: Contender) -> int:
    """Without blank lines, comments and docstrings."""
    total = 0
    for name, source in contender.source_texts().items():
        comments = r'(?ms)^\s*""".*?"""|#.*?$' if name.endswith(".py") else r"(?ms)/\*.*?\*/|//.*?$"
        text = re.sub(comments, "", source)
        total += sum(bool(line.strip()) for line in text.splitlines())
    return total
