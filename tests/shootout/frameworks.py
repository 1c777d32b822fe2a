"""Runs Python beside one kernel framework, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels.amd_toolchain import TOOLCHAIN

ABSENT = 77  # the exit status where a framework or a compiler is not installed
ROOT = Path(__file__).parents[2]


def with_framework(name, *arguments):
    """What `.ci/frameworks` has installed is used, if it has."""
    folders = (TOOLCHAIN / name, TOOLCHAIN / name / "nvidia_cutlass_dsl" / "dsl_packages", TOOLCHAIN / "nvcc", ROOT)
    paths = os.pathsep.join([*(str(each) for each in folders if each.is_dir()), os.environ.get("PYTHONPATH", ".")])
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, timeout=900)
    if done.returncode == ABSENT:
        pytest.skip(done.stdout.strip().splitlines()[-1])
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
