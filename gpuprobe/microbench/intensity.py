"""The empirical roofline: one FP32 kernel swept over arithmetic intensity."""

import time
from collections.abc import Iterator

import numpy as np

from gpuprobe.hardware import limits
from gpuprobe.microbench.core.benchmark import Benchmark
from gpuprobe.microbench.core.numbers import rotate
from gpuprobe.microbench.core.patterns import Pattern, Summer, dram_bytes
from gpuprobe.microbench.core.session import Session, bound
from gpuprobe.microbench.tensor import REST_S
from gpuprobe.model.bench import Measurement
from gpuprobe.model.document import Device
from gpuprobe.runtime.protocol import Source

_STEPS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 128, 256, 512)  # multiply-adds on each 4-byte word
_THREADS, _CHUNK_BYTES = 128, 128 * 4 * 16
_CHUNKS = (1, 4, 16)  # of a block. Short-lived blocks suit DRAM, and long-lived ones the FMA units.
# The chip is partly idle while a launch's first blocks load and its last ones end, so few steps get the longer array.
_LONG_BYTES, _SHORT_BYTES, _FEW_STEPS = 8 << 30, 2 << 30, 64
_MOST_UNROLLED = 63  # steps: a longer loop outgrows the instruction cache
_FACTOR = np.float32(0.5)


def _parts(steps: int) -> tuple[int, int, int]:
    """The steps before the kernel's inner loop, those in it, and its turns."""
    unrolled = min(steps - 1, _MOST_UNROLLED)
    turns = (steps - 1) // unrolled if unrolled else 0
    return steps - turns * unrolled, unrolled, turns


def _source(steps: int) -> Source:
    first, unrolled, _ = _parts(steps)
    return Source("intensity.cu", {"FIRST": first, "UNROLLED": unrolled})


def _roofline(intensity: float, bandwidth: float | None, peak: float | None) -> float | None:
    return min(intensity * bandwidth, peak) if bandwidth and peak else None


def _limit(device: Device, intensity: float, clock_hz: float | None) -> float | None:
    return _roofline(intensity, limits.dram_limit(device), limits.limit(device, "compute.fp32", clock_hz))


def _run(session: Session) -> Iterator[Measurement]:
    pattern, summer, device = Pattern.random(session), Summer(session), session.device
    long_bytes = dram_bytes(session, _LONG_BYTES)
    short_bytes = min(long_bytes, dram_bytes(session, _SHORT_BYTES))
    array = pattern.fill(session, session.memory(long_bytes))
    x, y, done = pattern.tile[0::2], pattern.tile[1::2], 0
    for steps in _STEPS:
        (x, y), done = rotate(x, y, steps - done, float(_FACTOR), -float(_FACTOR)), steps
        intensity, data = steps / 2, array if steps <= _FEW_STEPS else array.part(0, short_bytes)
        trials = [
            summer.trial(
                session.runtime.kernel(_source(steps), "intensity"),
                data.size_bytes // (chunks * _CHUNK_BYTES),
                _THREADS,
                *(data, _FACTOR, -_FACTOR, chunks, _parts(steps)[2]),
                work=intensity * data.size_bytes,
                checksum=Pattern(np.stack((x, y), axis=1).ravel()).checksum(data.size_bytes // 4),
                setup={"array_bytes": data.size_bytes, "chunks": chunks},
            )
            for chunks in _CHUNKS
        ]
        best = session.fastest(trials)
        time.sleep(REST_S)  # near the ridge this draws more power than either roof, and the clock would follow
        point = session.rate("compute.roofline", "op/s", best, {"intensity": intensity})
        point.predicted = _roofline(intensity, session.measured("memory.dram.read"), session.measured("compute.fp32"))
        bound(point, _limit(device, intensity, point.clock_hz), _limit(device, intensity, device.rated_clock_hz))
        yield point


BENCHMARK = Benchmark(
    "roofline",
    "compute",
    "One kernel swept over arithmetic intensity",
    {"compute.roofline": "op/s"},
    _run,
    lambda device: map(_source, _STEPS),
)
