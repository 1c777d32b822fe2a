"""What a compiled kernel is made of."""

from gpuprobe.model.document import Record
from gpuprobe.model.privacy import Public
from gpuprobe.model.profile import Count, Launch


class Code(Record):
    """Instructions are tallied as they stand in the code, not as they are executed."""

    name: Public
    architecture: Public | None = None
    backend: Public | None = None  # of a Triton kernel, as its files prove it: ptx, amdgcn or tile-ir
    launch: Launch = Launch()  # the resources; `block` only where the code or a run states it
    spill_instructions: Count | None = None  # loads and stores of local memory
    instructions: Count | None = None
    mix: dict[str, Count] = {}  # instructions by class
    loop_mix: dict[str, Count] = {}  # the same for the main loop
    load_bytes: dict[int, Count] = {}  # global loads by the bytes that a thread gets
    store_bytes: dict[int, Count] = {}
    bytes_in_flight: Count | None = None  # the most of a thread's global loads that are issued and not yet waited for
    features: list[Public] | None = None  # wgmma, mma.sync, tcgen05, TMA, async copy, setmaxnreg, MFMA, WMMA
    serialised: bool = False  # each wgmma is waited for before the next is issued
    texts: dict[str, Public] = {}  # by title: PTX, SASS, Triton IR
