"""Jobs of real processes on loopback, over stand-ins for the GPU and for NCCL."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.collectives import free_port, launcher
from gpuprobe.model import storage

ROOT = Path(__file__).resolve().parents[2]
NCCL = Path(sysconfig.get_path("platlib")) / "nvidia" / "nccl"
LIMIT_S = 90
LAUNCHER_VARIABLES = ("SLURM", "OMPI_", "PMI", "TORCHELASTIC_", "MASTER_", "RANK", "MPI_")


@pytest.fixture(scope="session")
def nccl_folder(tmp_path_factory):
    if not shutil.which("g++") or not (NCCL / "include" / "nccl.h").exists():
        pytest.skip("needs gcc, g++ and NCCL's wheel")
    folder = tmp_path_factory.mktemp("nccl")
    types = "typedef void *cudaStream_t, *cudaEvent_t;"
    (folder / "cuda_runtime.h").write_text(f"#include <stddef.h>\n#include <stdint.h>\n{types}\n")
    (folder / "cuda_fp16.h").touch()
    flags = ["-O2", "-shared", "-fPIC", f"-I{folder}", f"-I{NCCL / 'include'}"]
    subprocess.run(["gcc", *flags, ROOT / "tests/standins/libnccl.c", "-o", folder / "libnccl.so.2"], check=True)
    return folder


@dataclass
class Ended:
    codes: list[int]
    out: str
    err: str
    folder: Path

    @property
    def document(self):
        return storage.read(self.folder / "out.json")

    @property
    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*"))


class Jobs:
    """Each method runs `gpuprobe ARGUMENTS -o out.json` to its end. Keywords are further variables."""

    module = "tests.ranks.host_rank"

    def __init__(self, folder, variables):
        self.folder, self.variables = folder, variables

    def _words(self, arguments):
        return ["-m", self.module, arguments[0], "-o", "out.json", *map(str, arguments[1:])]

    def _run(self, starts):
        options = {"cwd": self.folder, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes = [subprocess.Popen(command, env=self.variables | own, **options) for command, own in starts]
        try:
            outputs = [
                process.communicate(timeout=LIMIT_S) if not self._frozen(process) else ("", "") for process in processes
            ]
        finally:
            for process in processes:
                process.kill()
        out, err = (re.sub(r"\x1b\[[0-9;]*m", "", "".join(texts)) for texts in zip(*outputs, strict=True))
        return Ended([process.wait() for process in processes], out, err, self.folder)

    @staticmethod
    def _frozen(process):
        return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"

    def alone(self, *arguments, **variables):
        return self._run([([sys.executable, *self._words(arguments)], variables)])

    def srun(self, nodes, per_node, *arguments, absent=(), bound=False, **variables):
        """Processes with the variables that srun's manual gives a task."""
        arguments = (arguments[0], *["--rendezvous", f"127.0.0.1:{free_port()}"] * (nodes > 1), *arguments[1:])
        starts = []
        for rank in sorted(set(range(nodes * per_node)) - set(absent)):
            own = {
                "SLURM_JOB_ID": "77",
                "SLURM_STEP_ID": "0",
                "SLURM_PROCID": str(rank),
                "SLURM_LOCALID": str(rank % per_node),
                "SLURM_STEP_NUM_TASKS": str(nodes * per_node),
                "SLURM_STEP_NUM_NODES": str(nodes),
                "SLURMD_NODENAME": f"node{rank // per_node}",
                "STANDIN_GPUS": "1" if bound else str(per_node),
            }
            own |= {"STANDIN_BOUND": str(rank)} if bound else {}
            starts.append(([sys.executable, *self._words(arguments)], own | variables))
        return self._run(starts)

    def mpirun(self, ranks, *arguments, **variables):
        program = shutil.which("mpirun.openmpi") or pytest.skip("needs Open MPI's mpirun")
        return self._run([([program, *launcher("mpirun", ranks)[1:], *self._words(arguments)], variables)])

    def torchrun(self, ranks, *arguments, **variables):
        program = shutil.which("torchrun") or pytest.skip("needs PyTorch's torchrun")
        start = [program, *launcher("torchrun", ranks)[1:], "--no-python", sys.executable]
        return self._run([([*start, *self._words(arguments)], variables)])


@pytest.fixture
def jobs(nccl_folder, tmp_path):
    for name in ("mail", "work"):
        (tmp_path / name).mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_VARIABLES)}
    variables |= {"PYTHONPATH": str(ROOT), "LD_LIBRARY_PATH": str(nccl_folder), "STANDIN_MAIL": str(tmp_path / "mail")}
    return Jobs(tmp_path / "work", variables | {"COLUMNS": "80", "OPENBLAS_NUM_THREADS": "1"})
