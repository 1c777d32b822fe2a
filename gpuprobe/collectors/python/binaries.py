"""A native program's stacks: functions from its symbols, and lines from its debug information."""

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gpuprobe.readers.places import Call, users_calls

_BENEATH = re.compile(r"(libcuda|libcudart|libcupti|libc|libpthread|ld-linux[\w-]*|libstdc\+\+|tracer-\w+)[.-]")
_LIBRARIES = re.compile(r"^/(usr/)?lib(64)?/|-packages/|/lib(cu|nv|nccl|gomp|omp|mpi)[^/]*$")
_INTERPRETER = re.compile(r"(lib)?python[\d.]*t?(\.so.*)?")
_RUNTIME = re.compile(r"(__cudart|libcudart|__device_stub_|__wrapper__device_stub_|__cuda|_start$|cuda[A-Z]\w+$)")
_VENDORS = re.compile(r"(cu(blas|dnn|fft|sparse|solver|rand)|nccl)[A-Z_]|(thrust|cub|cutlass|cute|std|__gnu_cxx)::")
_LOCATION = re.compile(r"(.+):(\d+)(?: \(discriminator \d+\))?")
_LONGEST_S = 20


def bare_name(function: str) -> str:
    """Without its template's arguments, its parameters and its result's type. A lambda has its function's name."""
    function = function.replace("(anonymous namespace)::", "").replace("::{lambda", "")
    while (shorter := re.sub(r"<[^<>]*>", "", function)) != function:
        function = shorter
    return function.partition("(")[0].strip().rpartition(" ")[2]


def _symbolise(binary: str, offsets: list[int]) -> dict[int, list[Call]]:
    """addr2line comes with the C compiler that built the tracer. It prints an inlined function before its caller."""
    command = [shutil.which("addr2line") or "llvm-addr2line", "-afiC", "-e", binary]
    try:
        asked = "".join(f"{offset:#x}\n" for offset in offsets).encode()
        printed = subprocess.run(command, input=asked, capture_output=True, timeout=_LONGEST_S, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    answers = re.split(r"^0x[0-9a-f]+\n", printed.decode(errors="replace"), flags=re.MULTILINE)[1:]
    found: dict[int, list[Call]] = defaultdict(list)
    for offset, lines in zip(offsets, map(str.splitlines, answers), strict=False):
        for function, location in zip(lines[::2], lines[1::2], strict=False):
            at = _LOCATION.fullmatch(location)
            file, line = (at[1], int(at[2])) if at and int(at[2]) and at[1] != "??" else (None, None)
            if function != "??":
                found[offset].insert(0, Call(file, line, bare_name(function)))
    return found


def runs_python(addresses: Mapping[int, tuple[str, int]]) -> bool:
    """Its native stacks would say nothing of the user's code."""
    return any(_INTERPRETER.fullmatch(Path(binary).name) for binary in {binary for binary, _ in addresses.values()})


def calls_at(addresses: Mapping[int, tuple[str, int]]) -> dict[int, list[Call]]:
    """For each numbered file and offset. A library is only named."""
    offsets = defaultdict(set)
    for binary, offset in addresses.values():
        offsets[binary].add(offset)
    if runs_python(addresses):
        return {}
    shown = [binary for binary in offsets if not _BENEATH.match(Path(binary).name)]
    symbols = {binary: _symbolise(binary, sorted(offsets[binary])) for binary in shown if not _LIBRARIES.search(binary)}
    return {
        number: symbols.get(binary, {}).get(offset) or [Call(Path(binary).name, None, None, user=False)]
        for number, (binary, offset) in addresses.items()
        if binary in shown
    }


def host_calls(stack: Iterable[Call], kernels: Collection[str]) -> list[Call]:
    """Without CUDA's runtime, and without the host function of a kernel's own name that nvcc writes to launch it."""
    calls = [call for call in stack if not _RUNTIME.match(call.function or "")]
    calls = [call for call, before in zip(calls, [None, *calls], strict=False) if call != before]
    mine = [bool(is_mine and call.line) for call, is_mine in zip(calls, users_calls(calls), strict=True)]
    if not any(mine):
        mine = [not call.file and not _VENDORS.match(call.function or "") for call in calls]
    calls = [call._replace(user=is_mine) for call, is_mine in zip(calls, mine, strict=True)]
    last = max((position for position, is_mine in enumerate(mine) if is_mine), default=0)
    names = {kernel.rpartition("::")[2] for kernel in kernels}
    return calls[:last] if sum(mine) > 1 and (calls[last].function or "").rpartition("::")[2] in names else calls
