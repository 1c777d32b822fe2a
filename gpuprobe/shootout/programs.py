"""A contender's file, loaded: its settings, and what each of them builds."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gpuprobe.errors import GpuprobeError, InputError, UnavailableError
from gpuprobe.shootout.builds import Build, Setting
from gpuprobe.shootout.catalogue import Contender
from gpuprobe.shootout.frameworks import cuda_cpp
from gpuprobe.shootout.workloads import Problem

if TYPE_CHECKING:
    from gpuprobe.shootout.workload_files.definition import Definition

_MODULE = "gpuprobe_contender"
_LONGEST_REASON = 300
_CANNOT_RUN = ("OutOfResources", "OutOfMemoryError")  # Triton's and PyTorch's; neither is a fault of the kernel


class CompileError(InputError):
    """A contender's or a workload's source is at fault."""


def reason_of(error: BaseException) -> str:
    """On one line. A compiler's message ends with its point, after an excerpt of the source."""
    if isinstance(error, GpuprobeError):
        return error.cause.rstrip(".")[:_LONGEST_REASON]
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    explained = [line.rpartition("): got ")[2] for line in lines if line.startswith("Explanation: ")]  # by Dynamo
    message = lines[-1] if is_compile_error(error) else (explained or lines)[0].removeprefix("Explanation: ")
    named = not isinstance(error, NotImplementedError) or not message
    return (f"{type(error).__name__}: " * named + message).rstrip(".: ")[:_LONGEST_REASON]


def is_compile_error(error: BaseException) -> bool:
    return any("Compil" in kind.__name__ for kind in type(error).__mro__)


def status_of(error: BaseException) -> str:
    if isinstance(error, UnavailableError):
        return f"skipped: {error.cause} {error.remedy}".strip().rstrip(".")
    skipped = isinstance(error, NotImplementedError) or type(error).__name__ in _CANNOT_RUN
    return f"{'skipped' if skipped else 'failed'}: {reason_of(error)}"


@contextmanager
def blamed_on(file: Path, verb: str, culprit: Any = None) -> Iterator[None]:
    """An error names the file's innermost line, or else the line on which `culprit` is defined."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if type(error).__name__ in _CANNOT_RUN:
            raise
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        if isinstance(error, SyntaxError) and error.filename == str(file):
            lines, error.filename, error.lineno = [error.lineno], None, None
        with suppress(AttributeError):
            culprit = culprit.__init__ if "__init__" in str(error) else culprit
            lines = lines or [inspect.unwrap(getattr(culprit, "forward", culprit)).__code__.co_firstlineno]
        place = f" at line {lines[-1]}" if lines and lines[-1] else ""
        raise CompileError(f"{file.name} {verb}{place}: {reason_of(error)}.", "Mend the file.") from error


def imported(file: Path, name: str, *, with_neighbours: bool) -> ModuleType:
    specification = importlib.util.spec_from_file_location(name, file)
    assert specification and specification.loader
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    if with_neighbours:
        sys.path.append(str(file.parent))  # last, so that a file named triton.py still imports Triton
    with blamed_on(file, "does not load"):
        specification.loader.exec_module(module)
    return module


class Program:
    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        self._native = contender.file.suffix == ".cu"
        self._libraries: dict[tuple[str, str], list[Build | Exception]] = {}

    @cached_property
    def module(self) -> ModuleType:
        file = self._contender.file
        module = imported(file, _MODULE, with_neighbours=self._contender.users)
        if self._contender.users and not any(callable(getattr(module, name, None)) for name in ("run", "ModelNew")):
            raise CompileError(f"{file.name} has no function `run`.", "Define run(*inputs, out), as in run(x, out).")
        return module

    def function(self, definition: "Definition | None") -> Callable[..., object]:
        """Of the inputs, the output and a setting. `definition` is that of a workload from a file."""
        run = getattr(self.module, "run", None)
        if definition is None:
            if run is None:
                raise CompileError("ModelNew is for a workload from a file.", "Define run(*inputs, out).")
            return partial(run)
        if not self._contender.users:
            return partial(run) if run else definition.as_contender(self.module.wrap(definition.copy_of_reference()))
        if run is None or hasattr(self.module, "ModelNew"):
            with blamed_on(self._contender.file, "fails", self.module.ModelNew):
                model: Any = definition.built(self.module.ModelNew)
            shapes = [{name: t.shape for name, t in each.items()} for each in (model.state_dict(), definition.weights)]
            if shapes[0] == shapes[1]:  # else it has only the same seed
                model.load_state_dict(definition.weights)
            run = definition.as_contender(model)
        elif "weights" in inspect.signature(run).parameters:
            run = partial(run, weights={name: each.clone() for name, each in definition.weights.items()})
        return definition.made_whole(run)

    def workload(self) -> str | None:
        """The one that the file says it is for."""
        if self._native:
            return cuda_cpp.directives_of(self._contender.file).workload
        named = getattr(self.module, "WORKLOAD", None)
        return None if named is None else str(named)

    def settings(self, problem: Problem) -> list[Setting]:
        if self._native:
            return cuda_cpp.directives_of(self._contender.file).settings
        choose = getattr(self.module, "settings", None)
        found = choose(**problem.sizes) if callable(choose) else getattr(self.module, "SETTINGS", [{}])
        if not isinstance(found, list | tuple) or not found or not all(isinstance(each, dict) for each in found):
            cause = f"The settings of {self._contender.file.name} are not a list of dictionaries."
            raise CompileError(cause, 'Write them as [{"tile": 64}, {"tile": 128}].')
        return list(found)

    def builds(self, problem: Problem, architecture: str) -> Iterator[Build | Exception]:
        """One for each setting, made when it is asked for. nvcc is so slow that it builds all of them side by side."""
        if not self._native:
            for setting in self.settings(problem):
                try:
                    yield self.module.build(problem, architecture, **setting)
                except Exception as error:
                    yield error
            return
        if (key := (problem.dtype, architecture)) not in self._libraries:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                self._libraries[key] = list(pool.map(lambda each: self._library(*key, each), self.settings(problem)))
        yield from self._libraries[key]

    def _library(self, dtype: str, architecture: str, setting: Setting) -> Build | Exception:
        file = self._contender.file
        flags = [*cuda_cpp.directives_of(file).flags, *self._contender.flags]
        try:
            return cuda_cpp.library(file, dtype, architecture, flags, setting)
        except InputError as error:
            return CompileError(error.cause, error.remedy)
        except UnavailableError as error:
            return error
