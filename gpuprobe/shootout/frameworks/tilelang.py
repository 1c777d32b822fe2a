"""A TileLang kernel as a cubin. TileLang writes CUDA C++, which nvcc compiles."""

import time
from pathlib import Path
from typing import Any

import tilelang
from tilelang import tvm
from tilelang.contrib.nvcc import default_compile_options

from gpuprobe.machine_code import compilers
from gpuprobe.shootout.builds import Build, TensorMap
from gpuprobe.shootout.evidence.generated import with_origins
from gpuprobe.shootout.frameworks import cuda_cpp, packed_calls

TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


def export(function: Any, architecture: str) -> Build:
    """The function's tensors have the workload's names."""
    started = time.monotonic()
    target = tvm.target.Target({"kind": "cuda", "arch": compilers.target_of(architecture)})
    with tvm.transform.PassContext(opt_level=3, config={"tl.emit_line_directives": 1}), target:
        lowered = tilelang.lower(function, target=target)
    text = with_origins(lowered.kernel_source, Path(tilelang.__file__).parent)
    build = cuda_cpp.generated(text, "tilelang", architecture, default_compile_options(), started)

    (host,), (kernel,) = lowered.host_mod.functions.values(), lowered.device_mod.functions.values()
    nodes = list[Any]()
    tvm.tirx.stmt_functor.post_order_visit(host.body, nodes.append)
    calls = [
        list(each.args) for each in nodes if getattr(getattr(each, "op", None), "name", "").endswith("call_packed")
    ]
    maps = {call[1].name: _tensor_map(*call[2:]) for call in calls if call[0].value == "__tvm_tensormap_create_tiled"}
    (operands,) = (call[1:] for call in calls if call[0].value == kernel.attrs["global_symbol"])
    return packed_calls.launched(build, kernel, operands, lambda each: maps.get(each.name, each.name))


def _tensor_map(data_type: Any, rank: Any, tensor: Any, *numbers: Any) -> TensorMap:
    """TileLang also gives the innermost stride, which the driver does not take."""
    extents, rest = numbers[: int(rank)], numbers[int(rank) + 1 :]
    return packed_calls.tensor_map(tensor.name, int(data_type), (*extents, *rest[:-4]), rest[-4:])
