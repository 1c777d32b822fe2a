"""Compiles a contender for sm_90, reads its machine code, and runs it in the emulator. It needs no GPU.

    python -m tests.shootout.emulator.rehearsal CONTENDER WORKLOAD:SHAPE[:DTYPE[:NAME=VALUE,...]] ...

With a NAME=VALUE, only the first such setting is taken, and with an empty list the first of all. Each framework needs a
process of its own: TileLang brings another TVM.
"""

import sys
import time

import pytest

from gpuprobe.errors import UnavailableError
from gpuprobe.machine_code import triton_cache
from gpuprobe.machine_code.artifacts import Artifact, kernels_of
from gpuprobe.shootout.catalogue import built_in
from gpuprobe.shootout.programs import Program
from gpuprobe.shootout.workloads import problems_of
from tests.shootout.emulator import driver
from tests.shootout.frameworks import ABSENT


def _built(patch, program, problem, setting):
    build = program.module.build(problem, "sm_90", **setting)
    if "PTX" in build.texts:  # cuTile makes none
        driver.require_right(problem, driver.run_build(patch, build, problem))
    return Artifact(build.kernel, build.cubin, build.texts)


def _called(patch, program, problem, setting, framework):
    from tests.shootout import compile_only

    tensors = driver.tensors_of(problem)
    compile_only.compile_for(patch, "sm_90", driver.MULTIPROCESSORS, lambda *call: driver.run_triton(*call, tensors))
    if framework.name == "Helion":
        compile_only.show_helion_a_hopper(patch, driver.MULTIPROCESSORS)
        setting = setting | {"deadline": 0}
    compiled = program.module.run(*tensors, **problem.flags, **setting)
    driver.require_right(problem, tensors)
    return triton_cache.artifact_of(compiled.asm, compiled.metadata._asdict())


def _absent(notice):
    raise UnavailableError(notice.text)


def rehearse(name, workload, shape, dtype="", wanted=None):
    (contender,) = (each for each in built_in(workload) if each.id == name)
    if reason := contender.why_missing():
        raise UnavailableError(reason)
    (problem,), program = problems_of([workload], [shape], dtype or None, False), Program(contender)
    settings = [each for each in program.settings(problem) if "autotuned" not in each]
    if wanted is not None:
        pairs = set(wanted.split(",")) - {""}
        settings = [next(each for each in settings if pairs <= {f"{key}={value}" for key, value in each.items()})]
    for setting in settings:
        started = time.process_time()
        with pytest.MonkeyPatch.context() as patch:
            if contender.framework.exports:
                artifact = _built(patch, program, problem, setting)
            else:
                artifact = _called(patch, program, problem, setting, contender.framework)
        (code,) = kernels_of(artifact, _absent)
        traits = [*code.features, *(f"{size}-byte loads" for size in code.load_bytes)]
        traits += ["spills"] * bool(code.launch.local_bytes) + ["serialised"] * bool(code.serialised)
        print(f"{workload} {shape} {setting}, {time.process_time() - started:.0f} s => {', '.join(traits)}", flush=True)


if __name__ == "__main__":
    try:
        for case in sys.argv[2:]:
            rehearse(sys.argv[1], *case.split(":"))
    except UnavailableError as error:
        print(error.cause)
        sys.exit(ABSENT)
