"""`gpuprobe` as one rank of benchmarks/collectives.py, set up as its peer's ranks are."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuprobe.runtime.backends import find_backend


@contextmanager
def in_turn(rank: int, ranks: int) -> Iterator[None]:
    """Gives the rank cores of its own, and opens its GPU after the rank before it. `TURNS` names an empty folder.

    Where ranks share a GPU, a ring's speed depends on the order in which they opened it.
    """
    cores = sorted(os.sched_getaffinity(0))
    if share := len(cores) // ranks:
        os.sched_setaffinity(0, cores[rank * share : (rank + 1) * share])
    backend, turns = find_backend(), Path(os.environ["TURNS"])
    index = rank % len(backend.devices())
    while rank and not (turns / str(rank - 1)).exists():
        time.sleep(0.01)
    with backend.open(index):
        (turns / str(rank)).touch()
        yield


if __name__ == "__main__":
    from gpuprobe.cli.main import main
    from gpuprobe.ranks.launchers import find_place

    place = find_place(os.environ)
    assert place, "start this under torchrun or mpirun"
    with in_turn(place.rank, place.size):
        main()
