"""The host waits for the GPU, which then stands empty until new work comes."""

from collections.abc import Iterator

from gpuprobe.roofline.fixes.draft import Draft, Share, grouped, line_of, time_of, times
from gpuprobe.roofline.fixes.ledger import Copy, Ledger
from gpuprobe.roofline.frameworks import package_of
from gpuprobe.units import quantity

_LARGE_BYTES = 2**20  # from which the transfer costs more than the wait
_DEVICE_WAITS = ("DeviceSynchronize", "CtxSynchronize")  # reading a value waits for its stream alone
_WHOLE_DEVICE = (
    "Drop torch.cuda.synchronize() from the loop: a stream keeps its order without it, and torch.cuda.Event times "
    "work without waiting."
)


def drafts(step: Ledger) -> Iterator[Draft]:
    waits, downloads = step.take_waits("synchronising"), step.take_waits("copy", "pageable-copy")  # uploads are gone
    large = [copy for copy in step.copies if copy.link == "d2h" and copy.size_bytes >= _LARGE_BYTES * copy.part.calls]
    advice = step.frameworks.say(
        "Queue the next work before waiting, or wait less often: read results through an event, a step later.",
        jax="Keep results on the device and read them every so many steps: float(), np.asarray and print all wait.",
        pytorch="Keep values on the GPU and read them every so many steps: .item(), .cpu(), print, nonzero and "
        "a tensor in an if all wait.",
        cupy="Keep values on the GPU and read them every so many steps: float(), .get() and print all wait.",
    )
    for group in grouped((Share(part, part.time_s * (1 + step.trust) / 2) for part in (*waits, *downloads)), line_of):
        copying_s = time_of([share for share in group if share.part in downloads])
        if large and not group[0].part.library and 2 * copying_s > time_of(group):
            yield _downloads(step, group, large, copying_s)
            continue
        evidence = f"The host waits for the GPU here, and no kernel runs for {quantity(time_of(group), 's')}"
        evidence += f"{step.each} until it has queued new work.{step.caveat}"
        words = advice
        if group[0].part.detail.removesuffix("_v2").endswith(_DEVICE_WAITS):
            words = step.frameworks.say(advice, pytorch=_WHOLE_DEVICE)
        if library := group[0].part.library:
            words = f"It is {package_of(library)} that waits: have it log, check or read results less often."
        yield Draft("synchronising", "Waits that empty the GPU's queue", evidence, words, group, 0.5, 1.45, False)


def _downloads(step: Ledger, group: list[Share], large: list[Copy], copying_s: float) -> Draft:
    here = [copy for copy in large if line_of(copy.part) == line_of(group[0].part)] or large
    count, size_bytes = sum(copy.part.calls for copy in here), sum(copy.size_bytes for copy in here)
    evidence = f"No kernel runs for {quantity(copying_s, 's')}{step.each}, during {times(count, 'download')} of "
    pageable = any(copy.pageable for copy in here)
    evidence += quantity(size_bytes, "B") + (" into pageable memory." if pageable else ".")
    advice = "Keep results on the GPU, or reduce them there and copy less. For what must come back, "
    advice += f"{'pin the host memory, and ' * pageable}copy on a second stream while kernels run."
    return Draft("synchronising", "Downloads from the GPU", evidence, advice, group, 0.5, 1.45, False)
