"""`gpuprobe`, with the real tracer over the collectors' stand-in for the driver and CUPTI."""

import os
from pathlib import Path

from gpuprobe.cli.main import main
from gpuprobe.collectors import nvidia, program
from tests.collectors.in_a_process import use_standin

if __name__ == "__main__":
    use_standin(gpus=2)
    try_counters = nvidia.why_no_counters
    nvidia.why_no_counters = lambda *arguments: Path(f"tried-{os.getpid()}").touch() or try_counters(*arguments)
    program._has_terminal = lambda: False
    main()
