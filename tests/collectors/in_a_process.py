"""Puts `gpuprobe profile` over the stand-in for the driver and CUPTI, in a process that a test has started."""

import os
from pathlib import Path
from types import SimpleNamespace

from gpuprobe.api import profiling
from gpuprobe.collectors import nvidia, tracer
from tests.collectors.conftest import h200s


def use_standin(gpus):
    devices = h200s(gpus)
    profiling.find_backend = lambda: SimpleNamespace(devices=lambda: devices)
    tracer.driver_version = lambda: (13, 0)
    tracer.find_cupti = lambda *_: Path(os.environ["STANDIN_LIBRARY"])
    nvidia.find_ncu = lambda: None
