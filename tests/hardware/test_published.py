"""Healthy cards' published measurements are judged healthy, and never suspect. None of these was measured by gpuprobe.

Sizes and clocks are the data sheets'. Rates are in TFLOP/s or TB/s, from these repositories on GitHub.
"""

import pytest

from gpuprobe.hardware import limits
from gpuprobe.hardware.architectures import architectures
from gpuprobe.health.verdict import judge
from gpuprobe.microbench.core.session import bound_by_chip
from gpuprobe.model import references
from gpuprobe.model.bench import BenchDocument, Conditions, Measurement
from gpuprobe.model.document import Device
from gpuprobe.model.profile import Roof
from gpuprobe.roofline.roof_choice import in_force


def card(name, architecture, multiprocessors, mhz, gb_s=None, **more):
    sizes = {"multiprocessors": multiprocessors, "rated_clock_hz": mhz * 1e6}
    pins = {"memory_bus_bits": 8, "memory_clock_hz": gb_s and gb_s * 1e9 / 2}
    return Device(name=name, architecture=architecture, **sizes, **pins, **more)


def dram(**gb_s):
    return {f"memory.dram.{name}": rate / 1000 for name, rate in gb_s.items()}


H20 = card("NVIDIA H20", "sm_90", 78, 1980)
GB10 = card("NVIDIA GB10", "sm_121", 48, 2418, integrated=True)
THOR = card("NVIDIA Thor", "sm_110", 20, 1575, integrated=True)
ORIN_NANO = card("Orin", "sm_87", 8, 1020, integrated=True, memory_bytes=8 << 30)
MI300X = card("AMD Instinct MI300X", "gfx942", 304, 2100, 5324.8)
MI300A = card("AMD Instinct MI300A", "gfx942", 228, 2100, integrated=True)
MI210 = card("AMD Instinct MI210", "gfx90a", 104, 1700, 1638.4)
MI100 = card("AMD Instinct MI100", "gfx908", 120, 1502, 1228.8)
B200 = card("NVIDIA B200", "sm_100", 148, 1965)
GEFORCE_HZ = 3e9  # about the most that these run at, far above their rated clocks

# A library's products, which run long enough to meet the power limit.
PRODUCTS = [
    # zzc0721/torch-performance-test-data
    (H20, {"tf32": 71.8, "fp16": 142.09, "bf16": 142.25}),
    (card("NVIDIA H800 PCIe", "sm_90", 114, 1755), {"tf32": 242.83, "fp16": 478.23, "bf16": 503.83}),
    (card("NVIDIA H100 PCIe", "sm_90", 114, 1755), {"tf32": 240.43, "fp16": 458.03, "bf16": 495.93}),
    (card("NVIDIA L20", "sm_89", 92, 2520), {"tf32": 58.16, "fp16": 113.26, "bf16": 114.14}),
    (card("NVIDIA A10G", "sm_86", 80, 1710), {"tf32": 34.71, "fp16": 69.47, "bf16": 69.47}),  # its issue 126
    (card("NVIDIA A40", "sm_86", 84, 1740), {"tf32": 59.52, "fp16": 119.18, "bf16": 122.29}),  # its issue 185
    (card("NVIDIA L4", "sm_89", 58, 2040), {"tf32": 31.88, "fp16": 68.83, "bf16": 70.89}),
    (card("NVIDIA L40S", "sm_89", 142, 2520), {"fp16": 264.02, "bf16": 269.15}),
    (card("NVIDIA RTX A6000", "sm_86", 84, 1800), {"fp16": 120.49, "bf16": 123.34}),
    (card("NVIDIA RTX A4000", "sm_86", 48, 1560), {"tf32": 34.32, "fp16": 65.44}),
    (card("NVIDIA GeForce RTX 3090", "sm_86", 82, 1695), {"fp16": 75.48, "bf16": 76.58}),
    (card("NVIDIA GeForce RTX 2080 Ti", "sm_75", 68, 1545), {"fp16": 58.58}),
    (card("Tesla T4", "sm_75", 40, 1590), {"fp16": 41.91}),
    (card("NVIDIA A800-SXM4-80GB", "sm_80", 108, 1410), {"fp16": 266.04, "bf16": 266.48}),
    (ORIN_NANO, {"tf32": 4.92, "fp16": 10.18, "bf16": 10.91}),
    (THOR, {"tf32": 63.87, "fp16": 110.57, "bf16": 108.51}),
    # xzwgit/gpu-flops-bench
    (GB10, {"tf32": 43, "fp16": 105, "bf16": 102, "int8": 155, "fp8": 220, "nvfp4": 373}),
    (card("NVIDIA GeForce RTX 4090", "sm_89", 128, 2520), {"tf32": 90, "bf16": 179, "int8": 676, "fp8": 354}),
    (card("NVIDIA GeForce RTX 5090", "sm_120", 170, 2407), {"tf32": 126, "bf16": 254, "int8": 906, "fp8": 774}),
    (card("NVIDIA GeForce RTX 5090 D v2", "sm_120", 170, 2407), {"tf32": 119, "bf16": 241, "int8": 665, "fp8": 661}),
    (card("NVIDIA RTX PRO 6000 Blackwell", "sm_120", 188, 2617), {"tf32": 225, "bf16": 458, "int8": 845, "fp8": 905}),
    (card("NVIDIA H200 NVL", "sm_90", 132, 1785), {"tf32": 426, "bf16": 853, "int8": 1630, "fp8": 1661}),
    # stas00/ml-engineering
    (B200, {"bf16": 1745, "fp8": 3432.5}),
    (card("NVIDIA B300 SXM6 AC", "sm_103", 148, 2032), {"bf16": 1769, "fp8": 3353.3}),
    (card("NVIDIA GH200 144G HBM3e", "sm_90", 132, 1980), {"bf16": 828.6, "fp8": 1535}),
    (card("AMD Instinct MI355X", "gfx950", 256, 2400), {"bf16": 1565}),
    (card("AMD Instinct MI325X", "gfx942", 304, 2100), {"bf16": 784.9}),
]
PEAKS = [
    # krrishnarraj/clpeak
    (
        card("NVIDIA GeForce RTX 5060", "sm_120", 30, 2497, 448),
        {"compute.fp32": 21.1, "compute.fp16": 21.2, "compute.bf16": 20.4, "compute.fp64": 0.335}
        | {"tensor.tf32": 21.3, "tensor.bf16": 42.5, "tensor.int8": 164.8, "tensor.fp4": 325.9, "tensor.nvfp4": 328.2}
        | {"memory.dram.read": 0.4195, "memory.shared.read": 9.139}
        | {"tensor.int8.sparse": 164.9, "compute.int32": 10.53},
    ),
    (
        MI300X,
        {"compute.fp32": 131.5, "compute.fp16": 147.8, "compute.fp64": 63.0, "memory.dram.read": 3.473}
        | {"tensor.bf16": 1099, "tensor.fp8": 2127, "tensor.int8": 2293},
    ),
    (
        card("Tesla T4", "sm_75", 40, 1590, 320),
        {"compute.fp32": 7.99, "compute.fp64": 0.254, "memory.dram.read": 0.253},
    ),
    (card("Tesla V100-PCIE-32GB", "sm_70", 80, 1380, 898), {"compute.fp64": 7.05, "memory.dram.read": 0.810}),
    (card("NVIDIA A100-SXM4-40GB", "sm_80", 108, 1410, 1555), {"compute.fp32": 19.37, "memory.dram.read": 1.419}),
    # ROCm/rocm-systems, pull request 3837
    (card("AMD Instinct MI350X", "gfx950", 256, 2200), {"tensor.fp16": 1800, "tensor.bf16": 2000, "tensor.int8": 4200}),
    # The least that AMD's Customer Acceptance Test Guide passes, by BabelStream.
    (MI300X, {"memory.dram.read": 3.660781, "memory.dram.copy": 4.177285, "memory.dram.triad": 3.885301}),
    (MI300A, dram(read=2200, copy=2900, triad=3250)),
    (card("AMD Instinct MI250", "gfx90a", 104, 1700, 1638.4), dram(read=1200, copy=1200, triad=1100)),
    (MI210, dram(read=1170, copy=1230, triad=1115)),
    (MI100, dram(read=950, copy=940, triad=910)),
    # RRZE-HPC/gpu-benches: the best of each of gpu-stream's kernels.
    (MI300A, dram(write=3069, read=2688, copy=2956, triad=3034)),
    (MI210, dram(write=1533, read=1397, copy=1412, triad=1232)),
    (MI100, dram(write=1095, read=901, copy=969, triad=982)),
    (card("NVIDIA L40", "sm_89", 142, 2490, 864), dram(write=847, read=845, copy=800, triad=831)),
    (card("NVIDIA A40", "sm_86", 84, 1740, 696), dram(write=680, read=680, copy=659, triad=671)),
]


def judged(device, rates, **more):
    rows = [Measurement(metric=name, unit="op/s", value=rate * 1e12, **more) for name, rate in rates.items()]
    for row in rows:
        bound_by_chip(row, device, row.metric.removesuffix(".sustained"), GEFORCE_HZ * ("GeForce" in device.name))
    return judge(BenchDocument(mode="quick", devices=[device], measurements=rows))


CASES = [(device, {f"tensor.{name}.sustained": rate for name, rate in rates.items()}) for device, rates in PRODUCTS]


@pytest.mark.parametrize(("device", "rates"), CASES + PEAKS, ids=lambda value: getattr(value, "name", ""))
def test_published_figures_are_healthy_and_within_their_products_limits(device, rates):
    verdict = judged(device, rates)
    figures = [*verdict.figures, *verdict.others]
    assert (verdict.state, [figure.word for figure in figures]) == ("healthy", ["ok"] * len(rates))
    overclock = GEFORCE_HZ / device.rated_clock_hz if "GeForce" in device.name else 1
    assert max(figure.of_rated_limit for figure in figures) <= overclock


def test_a_b200s_published_instruction_rates_are_just_under_its_limits():
    """SemiAnalysisAI/microbench-blackwell, per clock and SM."""
    for name, rate in {"bf16": 8153, "fp8": 16344, "int8": 16345, "mxfp8": 16344, "fp4": 32721}.items():
        assert 0.99 < rate / limits.per_clock(B200, f"tensor.{name}") < 1


def test_an_rtx_5090s_fp6_at_half_its_fp8_is_not_slow():
    """gakaki/mmapeak_5090_5090d."""
    rtx = card("NVIDIA GeForce RTX 5090", "sm_120", 170, 2407)
    assert judged(rtx, {"tensor.mxfp8": 731.5, "tensor.fp6": 369.9, "tensor.fp4": 1462.4}).state == "healthy"


@pytest.mark.parametrize("name", [name for name, chip in architectures().items() if chip.assumed])
def test_no_card_is_slow_or_suspect_against_an_assumed_rate(name):
    device, chip = card("New", name, 100, 2000), architectures()[name]
    for start in chip.assumed:
        metric = next(metric for metric in (*chip.per_clock, start) if metric.startswith(start) and chip.has(metric))
        tera = limits.rated_limit(device, metric) / 1e12
        states = [judged(device, {metric: share * tera}, clock_hz=2e9).state for share in (0.25, 0.95, 2)]
        assert states == ["unjudged", "healthy", "unjudged"]


def test_a_measured_roof_stands_above_an_assumed_rate():
    measured = {metric: Roof(value=140e12, origin="measured") for metric in ("compute.fp16", "compute.fp32")}
    roofs = in_force(B200, in_force(B200, None).stored.model_copy(update={"roofs": measured}))
    assert (roofs.rate("compute.fp16"), roofs.rate("compute.fp32")) == (140e12, pytest.approx(74.4e12, rel=0.01))


def test_a_cut_down_product_is_judged_by_its_own_rate():
    assert judged(H20, {"tensor.bf16": 148, "compute.fp64": 0.5}).state == "healthy"
    assert judged(H20, {"tensor.bf16": 70}).state == "short"
    assert judged(H20.model_copy(update={"name": "NVIDIA H200"}), {"tensor.bf16": 148}).state == "short"
    assert [judged(H20, {"tensor.bf16": rate}).state for rate in (300, 700)] == ["healthy", "faulty"]


def test_a_product_with_no_row_is_not_slow_against_a_guess_unless_its_clock_is():
    """xzwgit/gpu-flops-bench has an RTX 6000D at a third of its architecture's rate."""
    export = card("NVIDIA RTX 6000D", "sm_120", 156, 2430)
    assert judged(export, {"tensor.bf16": 151}, clock_hz=2.4e9).state == "unjudged"
    assert judged(export, {"tensor.bf16": 60}, clock_hz=0.9e9).state == "short"
    assert judged(export, {"compute.fp32": 30}, clock_hz=2.4e9).state == "short"


@pytest.mark.parametrize(("device", "gb_s"), [(MI300X, 3200), (MI300A, 2000), (MI210, 1000)])
def test_an_instinct_that_amd_would_refuse_is_below_par(device, gb_s):
    assert judged(device, dram(read=gb_s)).state == "short"


@pytest.mark.parametrize(("multiprocessors", "memory_bytes"), [(16, 61 << 30), (8, 61 << 30), (6, 30 << 30), (8, None)])
def test_an_agx_orin_keeps_its_bus_in_every_power_mode(multiprocessors, memory_bytes):
    orin = card("Orin", "sm_87", multiprocessors, 1300, integrated=True, memory_bytes=memory_bytes)
    assert (limits.dram_limit(orin), judged(orin, dram(read=170)).state) == (pytest.approx(204.8e9), "healthy")


def test_throttling_needs_no_row():
    heat = Conditions(throttle_reasons=["heat"])
    assert "throttled by heat" in judged(card("New", "sm_150", 9, 2000), {"compute.fp32": 1}, conditions=heat).sentence


@pytest.mark.parametrize(("device", "gb_s"), [(GB10, 273), (THOR, 273), (ORIN_NANO, 102)], ids=["GB10", "Thor", "Orin"])
def test_unified_memory_has_a_roof_that_says_what_it_is(device, gb_s):
    roofs, verdict = in_force(device, None), judged(device, {"memory.dram.read": 0.6 * gb_s / 1000})
    assert (roofs.dram(), verdict.state) == (pytest.approx(gb_s * 1e9, rel=0.01), "unjudged")
    for (notice,) in (roofs.doubts, verdict.notices):
        assert f"shares with the CPU. Its limit is the data sheet's {gb_s} GB/s" in notice.text


def test_a_reference_from_a_weak_host_does_not_pass_a_slow_link():
    reference, slow = (references.benches()["h100-sxm"].model_copy(deep=True) for _ in range(2))
    reference.headline("transfer.h2d").value, slow.headline("transfer.h2d").value = 42e9, 36e9
    assert 0.8 * reference.headline("transfer.h2d").value < 36e9
    assert "Host to device is at 57% of its rated limit" in judge(slow, 0, ("h100-sxm", reference)).sentence
