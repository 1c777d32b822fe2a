"""A folder of builds, made where the frameworks are installed and run where the GPU is."""

import gzip
import zlib
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gpuprobe.errors import InputError
from gpuprobe.files import cache_key, write_atomically
from gpuprobe.shootout.builds import Build, Setting
from gpuprobe.shootout.catalogue import Contender
from gpuprobe.shootout.workloads import Problem

Builds = list[tuple[Setting, Build]]

_BUILDS = TypeAdapter(Builds)


def path_of(folder: Path, contender: Contender, problem: Problem, architecture: str) -> Path:
    """An edited contender finds none of its old builds. A library takes its sizes as it runs, so it serves them all."""
    shape = "" if contender.file.suffix == ".cu" else repr((problem.sizes, problem.causal))
    key = cache_key(problem.dtype, shape, *contender.source_texts().values())
    return folder / f"{problem.workload}-{contender.id}-{architecture}-{key[:16]}.json.gz"


def save(path: Path, builds: Builds) -> None:
    write_atomically(path, gzip.compress(_BUILDS.dump_json(builds), compresslevel=6, mtime=0))


def load(path: Path) -> Builds:
    try:
        return _BUILDS.validate_json(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, zlib.error, ValidationError) as error:
        raise InputError(f"{path.name} is damaged.", "Make it again with --build-for.") from error
