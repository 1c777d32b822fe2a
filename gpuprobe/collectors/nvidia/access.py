"""Whether this process may read the GPU's counters, and what to do if not."""

import ctypes
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuprobe.children import python_command
from gpuprobe.collectors.nvidia.events import Recording, read_recordings
from gpuprobe.collectors.nvidia.tracer import Tracer, open_session
from gpuprobe.files import cache_folder
from gpuprobe.model.document import Notice

NO_PERMISSION = Notice(
    id="no-permission",
    text="The driver gives its counters only to administrators (ERR_NVGPUCTRPERM), so nothing was counted.",
    remedy=(
        "On the host, an administrator adds 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' to a file in "
        "/etc/modprobe.d and reboots. Or run as root there, or in a container started with --cap-add=SYS_ADMIN."
    ),
)

EMPTY_REPLAYS = Notice(
    id="counters-failed",
    text="CUPTI's replays gave no counters, as those of CUPTI 12.9 do under a driver for CUDA 13.",
    remedy="Profile a loop of 20 steps or more, which needs no replay; or install Nsight Compute, or CUDA 13's CUPTI.",
)

# CUPTI's result codes.
_DENIED = (35, 40)
_OUT_OF_MEMORY = 8
_BUSY = (26, 36)
_UNSUPPORTED_SETUP = (33, 41, 42, 43, 44, 45)  # virtual GPUs, confidential computing, mining cards, MIG, SLI, WSL
SECOND_SUBSCRIBER = 39

_TIME_LIMIT_S = 30


def counter_trouble(recordings: Sequence[Recording]) -> Notice | None:
    """The id is `counters-failed` where ncu might do better."""
    errors = [error for recording in recordings for error in recording.errors]
    if errors:
        return trouble_of(*errors[0])
    replays = sum(recording.passes_begun - (recording.replaying is not None) for recording in recordings)
    return EMPTY_REPLAYS if replays and not any(recording.samples for recording in recordings) else None


def trouble_of(code: int, text: str) -> Notice:
    if code in _DENIED:
        return NO_PERMISSION
    if code in _BUSY or code == SECOND_SUBSCRIBER:
        text = f"Another profiler or monitor holds the GPU's counters ({text})."
        return Notice(id="counters-busy", text=text, remedy="End it. For DCGM, run: dcgmi profile --pause")
    if code in _UNSUPPORTED_SETUP:
        return Notice(id="no-counters", text=f"This GPU, as it is set up, offers no counters ({text}).")
    if code == _OUT_OF_MEMORY:
        return Notice(id="counters-failed", text=f"A buffer of counters overflowed, and what it held is lost ({text}).")
    remedy = "If DCGM is running, pause it with: dcgmi profile --pause. Counting needs CUDA 12.6 or later, or ncu."
    return Notice(id="counters-failed", text=f"CUPTI could not count ({text}).", remedy=remedy)


@contextmanager
def claim_counters(uuid: str) -> Iterator[bool]:
    """False while another of this user's processes has them. CUPTI 12.9 ends itself if it loses a race for them."""
    import fcntl  # which Windows lacks

    with ExitStack() as held:
        mine = True
        try:
            cache_folder("claims").mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context((cache_folder("claims") / uuid).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            mine = not isinstance(error, BlockingIOError)  # with no cache to lock, CUPTI's own refusal must do
        yield mine


def _try_counters(library: str, folder: str) -> None:
    ctypes.CDLL(library).gpuprobe_try_counters(os.fsencode(folder))


def why_no_counters(tracer: Tracer, scratch: Path) -> Notice | None:
    """Tries them in a process of its own, so that a program is run twice only where that can work."""
    folder = scratch / "access"
    open_session(folder, tracer.cupti)
    command = python_command(_try_counters, tracer.library, folder)
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(command, capture_output=True, timeout=_TIME_LIMIT_S, check=False)
    return counter_trouble(read_recordings(folder))
