import pytest
from pytest import approx

import gpuprobe
from gpuprobe.api.results import ProfileResult
from gpuprobe.model.profile import Evidence
from gpuprobe.model.profile.stalls import StalledLine, Stalls
from gpuprobe.roofline.analysis import analyse
from tests.roofline.looped import STEPS, Loop, aten
from tests.roofline.made_up import BF16, FP32, GPU, profile, streaming, uncounted

PRODUCT = streaming("nvjet_tst", moved=1e8, tensor_ops=0.8e-3 * BF16, tensor_ops_by_type={"bf16": 0.8e-3 * BF16})
SCATTERED = streaming("gather(float*)", load_efficiency=0.125)
TURN = uncounted("void cudnn::engines::nchwToNhwcKernel<half>(half*)", 3e-4)
COPY = uncounted("void at::native::elementwise_kernel<128, at::native::direct_copy_kernel_cuda(float)>(int)", 3e-4)
UPLOAD = "Memcpy HtoD (Pageable -> Device)"


def sgemm(tile):
    return streaming(f"ampere_sgemm_{tile}", moved=1e7, flops={"fp32": 0.8e-3 * FP32}, issue_utilisation=0.9)


def around(plant, **fields):
    """A healthy step with something planted on line 7."""
    return plant(Loop(**fields).launch(PRODUCT, 3)).launch(PRODUCT, 9)


def many_brief(loop, **more):
    for _ in range(40):
        loop.idle(20).launch(uncounted("tiny(float*)", 3e-6), 7, **more)
    return loop


PLANTED = {
    "data-loading": lambda loop: loop.host(5000, 7, "data loading"),
    "host-work": lambda loop: loop.host(5000, 7),
    "host-to-device": lambda loop: loop.copy(UPLOAD, 3000, 2**25, 7),
    "synchronising": lambda loop: loop.synchronise(900, 7).idle(400),
    "communication": lambda loop: loop.launch(uncounted("ncclDevKernel_AllReduce()", 4e-3), 7),
    "fuse": lambda loop: loop.launch(aten("add", 1500), 7).launch(aten("mul"), 7).launch(aten("sub"), 8),
    "layout": lambda loop: loop.launch(COPY, 7),
    "below-roof": lambda loop: loop.launch(streaming("slow(float*)", moved=3e8), 7),
    "uncoalesced": lambda loop: loop.launch(SCATTERED, 7),
    "launch-bound": many_brief,
}


@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_line_leads(name):
    first, *others = around(PLANTED[name]).fixes()
    assert (first.id, first.file, first.line) == (name, "train.py", 7)
    assert first.gain_low_s < first.gain_s < first.gain_high_s <= 3 * first.gain_low_s
    assert not others


def test_a_healthy_step_has_nothing_to_fix():
    assert around(lambda loop: loop.launch(aten("add"), 7)).fixes() == ()


def test_one_switch_is_one_entry():
    (fix,) = Loop(frameworks=["pytorch"]).launch(sgemm("64"), 3).launch(sgemm("128"), 4).launch(sgemm("32"), 5).fixes()
    assert (fix.id, len(fix.kernels), len(fix.other_lines)) == ("no-tensor-cores", 3, 2)
    assert sum(fix.kernel_gains_s) == approx(fix.gain_s)
    assert 2e-3 < fix.gain_s < 3e-3 and "set_float32_matmul_precision" in fix.advice


def test_the_users_kernel_is_mended_once_wherever_it_is_called():
    (fix,) = Loop().launch(SCATTERED, 3).launch(PRODUCT, 4).launch(SCATTERED, 5).fixes()
    assert {fix.line, *(line for _, line in fix.other_lines)} == {3, 5}


def test_no_time_is_gained_twice():
    loop = Loop().launch(aten("add", load_efficiency=0.125), 3).launch(aten("mul", load_efficiency=0.125), 3)
    (fix,) = loop.fixes()
    assert (fix.id, fix.gain_s) == ("fuse", approx(1e-3))
    everything = Loop()
    for plant in PLANTED.values():
        plant(everything.launch(PRODUCT, 3))
    assert sum(fix.gain_s for fix in everything.fixes()) < everything.now / 1e6 - len(PLANTED) * 1e-3


def test_a_chain_ends_with_its_function_and_its_step():
    assert Loop().launch(aten("add"), 3, function="a").launch(aten("mul"), 9, function="b").fixes() == ()
    assert Loop().launch(aten("add"), 3).launch(PRODUCT, 4).launch(aten("mul"), 5).fixes() == ()


def test_a_late_host_caps_what_faster_kernels_gain():
    (alone,) = Loop().launch(SCATTERED, 3).fixes()
    loader, kernel = Loop().host(5000, 2, "data loading").launch(SCATTERED, 3).fixes()
    assert loader.id == "data-loading" and kernel.gain_s < 0.1 * alone.gain_s and "sets the pace" in kernel.evidence
    waiting = Loop().host(5000, 2, "data loading").launch(SCATTERED, 3).synchronise(990, 4).fixes()
    assert next(fix.gain_s for fix in waiting if fix.id == "uncoalesced") == approx(alone.gain_s)


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.parametrize("framework", ["jax", "cupy", "none"])
def test_advice_names_no_other_framework(name, framework):
    if name in ("fuse", "layout"):  # PyTorch's kernels give it away
        loop = around(lambda loop: loop.launch(TURN, 7), frameworks=[framework])
    else:
        loop = around(PLANTED[name], frameworks=[framework])
    advice = loop.fixes()[0].advice
    assert "torch" not in advice and "pin_memory" not in advice and "DataLoader" not in advice


def test_advice_leaves_out_what_the_program_does():
    replayed = around(lambda loop: many_brief(loop, graph=1), frameworks=["pytorch"]).fixes()
    assert replayed and not any("graph" in fix.advice for fix in replayed)
    assert "wrap the function" not in around(PLANTED["fuse"], frameworks=["compile"]).fixes()[0].advice
    pinned = around(lambda loop: loop.copy("Memcpy HtoD (Pinned -> Device)", 3000, 2**27, 7), frameworks=["pytorch"])
    assert "pin" not in pinned.fixes()[0].advice


def test_an_upload_from_jax_is_priced_with_its_staging():
    loop = Loop(frameworks=["jax"]).host(8000, 7).copy("Memcpy HtoD (Pinned -> Device)", 700, 2**25, 7)
    (fix,) = loop.launch(PRODUCT, 7).fixes()
    assert (fix.id, fix.line) == ("host-to-device", 7) and fix.gain_low_s < 8.7e-3 < fix.gain_high_s
    assert "jax.device_put" in fix.advice


@pytest.mark.parametrize(
    ("call", "whole"),
    [("cudaDeviceSynchronize", True), ("cuCtxSynchronize", True), ("cuCtxSynchronize_v2", True), ("cuMemcpy", False)],
)
def test_a_wait_for_the_whole_device_is_named_as_the_program_wrote_it(call, whole):
    (fix,) = around(lambda loop: loop.synchronise(900, 7, call).idle(400), frameworks=["pytorch"]).fixes()
    assert fix.advice.startswith("Drop torch.cuda.synchronize()") == whole


def test_a_large_download_is_told_to_copy_less_and_not_to_wait_less():
    (fix,) = Loop().launch(PRODUCT, 7).copy("Memcpy DtoH (Device -> Pageable)", 9000, 2**26, 8).fixes()
    assert (fix.id, fix.line, fix.title) == ("synchronising", 8, "Downloads from the GPU")
    assert "64 MiB into pageable memory" in fix.evidence and "pin the host memory" in fix.advice


def test_convolutions_are_told_of_channels_last():
    (fix,) = Loop(frameworks=["pytorch"]).launch(TURN, 3).launch(PRODUCT, 3).launch(TURN, 4).fixes()
    assert "channels_last" in fix.advice and fix.gain_s == approx(6e-4)


def test_slow_batch_norms_go_with_channels_last_only_beside_transposes():
    norm = streaming("void at::native::batch_norm_backward_kernel<float>(int)", moved=1e8)
    (fix,) = around(lambda loop: loop.launch(TURN, 7).launch(norm, 8), frameworks=["pytorch"]).fixes()
    assert ("channels_last" in fix.advice, fix.gain_s) == (True, approx(3e-4 + 8e-4, rel=0.02))
    assert "layout" not in [fix.id for fix in around(lambda loop: loop.launch(norm, 8)).fixes()]


def test_a_fault_of_unknown_cost_is_listed_without_a_gain():
    (fix,) = analyse(profile(uncounted(local_bytes=512))).fixes
    assert (fix.id, fix.gain_s, fix.gain_high_s) == ("local-memory", None, None)


def test_the_tables():
    result = ProfileResult(around(PLANTED["uncoalesced"]).document())
    fixes, launches = result.to_dataframe(table="fixes"), result.to_dataframe(table="launches")
    assert " ".join(fixes.columns[3:11]) == "fix file line kernel gain_s gain_low_s gain_high_s advice"
    assert fixes[["fix", "line", "kernel"]].values.tolist() == [["uncoalesced", 7, "gather(float*)"]]
    assert launches.line.tolist() == [3, 7, 9] * STEPS and launches.duration_s.sum() == approx(3e-3 * STEPS)


@pytest.mark.parametrize(("case", "first"), [("already_graphed", "fuse"), ("one_rank_comm_bound", "communication")])
def test_traces_that_once_misled(shared, case, first):
    (fix,) = analyse(gpuprobe.load(shared(f"cases/{case}.json")).document).fixes
    assert fix.id == first and "graph" not in fix.advice


def test_a_fault_inside_a_kernel_names_its_statement():
    lines = [
        StalledLine(file="gather.cu", line=5, samples=600, reasons={"barrier": 600}),
        StalledLine(file="gather.cu", line=12, samples=400, reasons={"lg_throttle": 400}, faults={"uncoalesced": 400}),
    ]
    stalls = Stalls(samples=1000, lines=lines)
    (fix,) = Loop().launch(SCATTERED.model_copy(update={"stalls": stalls}), 3).fixes()
    assert (fix.file, fix.line, fix.other_lines) == ("gather.cu", 12, (("train.py", 3),))
    (fix,) = Loop().launch(streaming(moved=3e8).model_copy(update={"stalls": stalls}), 3).fixes()
    assert (fix.id, fix.line) == ("below-roof", 5) and "Synchronise less" in fix.advice


def test_a_kernel_that_is_slow_on_one_rank_points_at_that_rank():
    kernels = streaming(), streaming(time_s=3e-3, device=1)
    (fix,) = analyse(profile(*kernels, devices=[GPU, GPU])).fixes
    assert fix.device == 1 and "1.00 ms" in fix.evidence and "ranks" in fix.advice


def test_a_multiprocessors_throughput_alone_names_no_bound():
    kernel = uncounted().model_copy(update={"evidence": Evidence(utilisation={"sm": 0.96})})
    analysis = analyse(profile(kernel))
    assert analysis.kernels[0].placement.bound is None and "little to gain" not in analysis.verdict


@pytest.mark.parametrize(("widens_floats", "first"), [(True, "accidental-fp64"), (False, "below-roof")])
def test_stalls_show_accidental_doubles_where_operations_were_not_counted(widens_floats, first):
    line = StalledLine(file="k.py", line=8, samples=900, reasons={"wait": 900}, faults={"accidental-fp64": 900})
    stalls = Stalls(samples=1000, lines=[line], widens_floats=widens_floats)
    (fix,) = Loop().launch(streaming("curve", moved=1e8).model_copy(update={"stalls": stalls}), 3).fixes()
    assert (fix.id, fix.line) == (first, 8)


def test_an_optimizers_own_work_is_the_cost_of_launching():
    (fix,) = around(lambda loop: loop.host(3000, 7).launch(aten("add"), 7, phase="optimizer")).fixes()
    assert (fix.id, fix.line) == ("launch-bound", 7)


def test_start_up_that_was_not_counted_needs_no_notice():
    document = around(lambda loop: loop).document()
    document.kernels.append(uncounted("initialise()", 3e-3))
    assert "partly-counted" not in [notice.id for notice in analyse(document).notices]
    document.kernels.append(uncounted("another_loop()", 1))
    assert "partly-counted" in [notice.id for notice in analyse(document).notices]


@pytest.mark.parametrize(("other", "advice"), [("nvjet_tst", "cudnn.allow_tf32"), ("xmma_fprop_tf32", "channels_last")])
def test_convolutions_have_a_switch_of_their_own_which_may_be_on(other, advice):
    convolution = sgemm("").model_copy(update={"name": "cudnn_ampere_scudnn_128x64_relu_nn"})
    loop = Loop(frameworks=["pytorch"]).launch(sgemm("64"), 3).launch(sgemm("32"), 4).launch(convolution, 5)
    products, convolutions = loop.launch(PRODUCT.model_copy(update={"name": other}), 6).fixes()
    assert "matmul_precision" in products.advice and advice in convolutions.advice


def test_only_allocation_that_recurs_is_blamed_on_the_program(monkeypatch):
    loop = around(lambda loop: loop.host(5000, 7, "allocation"), frameworks=["pytorch"])
    assert "empty_cache" in loop.fixes()[0].advice
    monkeypatch.setattr("tests.roofline.looped.STEPS", 1)
    once = loop.document()
    once.loops, once.timeline.steps = [], type(once.timeline.steps)()
    assert "first pass" in analyse(once).fixes[0].advice


@pytest.mark.parametrize("operator", ["aten::_cudnn_attention_forward", "aten::mm"])
def test_only_cudnns_attention_is_told_of_its_switch(operator):
    first = around(lambda loop: loop.host(5000, 7, "compiling", operator=operator), frameworks=["pytorch"]).fixes()[0]
    assert (first.title, "enable_cudnn_sdp" in first.advice) == ("Compiling again", "cudnn" in operator)
