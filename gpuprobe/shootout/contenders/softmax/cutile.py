import cuda.tile as ct

from gpuprobe.shootout.frameworks.cutile import export
from gpuprobe.shootout.tiles import row_threads


def settings(rows, columns):
    """A block has 128 threads unless it is told otherwise, so its rows set what each thread holds."""
    counts = dict.fromkeys(max(1, 256 // threads) for threads in row_threads(columns)[:3])
    most = {count: min(8, max(1, 65536 // (count * columns))) for count in counts}  # what the registers hold
    return [
        {"rows": count, "occupancy": each}
        for count in counts
        for each in dict.fromkeys((most[count], -(-most[count] // 2)))
    ]


@ct.kernel
def softmax(x, out, ROWS: ct.Constant[int], PADDED: ct.Constant[int]):
    index = (ct.bid(0), 0)
    values = ct.load(x, index, (ROWS, PADDED), padding_mode=ct.PaddingMode.NEG_INF, allow_tma=False)
    # Widened first, each load would be waited for inside its own check of bounds, before the next is issued.
    shift = ct.max(values, 1, keepdims=True).astype(ct.float32) * -1.4426950408889634
    powers = ct.exp2(values.astype(ct.float32) * 1.4426950408889634 + shift, flush_to_zero=True)
    scale = ct.truediv(1.0, ct.sum(powers, 1, keepdims=True), rounding_mode=ct.RoundingMode.APPROX)
    ct.store(out, index, (powers * scale).astype(out.dtype), allow_tma=False)


def build(problem, architecture, rows, occupancy):
    count, columns = problem.sizes.values()
    padded = 1 << (columns - 1).bit_length()
    hints = {"occupancy": occupancy, "num_worker_warps": 8 if padded > 8192 else 4}
    compiled = export(softmax, problem.tensors, problem.dtype, architecture, rows, padded, **hints)
    return compiled.launched((ct.cdiv(count, rows),))
