"""Profiles of a loop whose every launch, line and gap is known."""

from gpuprobe.model.profile import Intervals, ObservedLoop, Timeline
from gpuprobe.model.profile.places import Frame, PlaceTables
from gpuprobe.roofline.analysis import analyse
from tests.roofline.made_up import profile, streaming

STEPS = 12


def aten(operation, time_us=1000, **changes):
    name = f"void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_{operation}<float>>(int)"
    return streaming(name, **{"moved": 0.95e6 * time_us, "time_s": time_us / 1e6} | changes)


class Loop:
    """Each call adds to one step, in order. The host is just in time, and times are in µs."""

    def __init__(self, **fields):
        self.fields, self.kernels, self.labels, self.now = fields, [], [""], 0
        self.tables, self.rows = PlaceTables(), {"launches": [], "copies": [], "synchronisations": [], "host": []}

    def _add(self, table, time_us, what, line, function="step", size_bytes=0, graph=0, back_us=0, **place):
        if isinstance(what, str):
            self.labels += [what] * (what not in self.labels)
            what = self.labels.index(what)
        inner = [Frame(file=file, line=20) for file in place.pop("inside", ())]
        at = self.tables.place([Frame(file="train.py", line=line, function=function, user=True), *inner], **place)
        self.rows[table].append((self.now - back_us, time_us, what, at, size_bytes, graph))
        self.now += time_us - back_us
        return self

    def launch(self, kernel, line, **more):
        self.kernels += [kernel] * (kernel not in self.kernels)
        return self._add("launches", round(kernel.time_s * 1e6), self.kernels.index(kernel), line, **more)

    def copy(self, label, time_us, size_bytes, line):
        return self._add("copies", time_us, label, line, size_bytes=size_bytes)

    def host(self, time_us, line, label="", **more):
        return self._add("host", time_us, label, line, **more)

    def synchronise(self, blocked_us, line, call="cudaStreamSynchronize", **more):
        return self._add("synchronisations", blocked_us, call, line, back_us=blocked_us, **more)

    def idle(self, time_us):
        self.now += time_us
        return self

    def document(self):
        def table(rows):
            rows = [(start + step * self.now, *rest) for step in range(STEPS) for start, *rest in rows]
            rows = [(1000 * start, 1000 * length, *rest) for start, length, *rest in rows]
            names = ("start_ns", "duration_ns", "what", "place", "size_bytes", "graph")
            return Intervals(**dict(zip(names, map(list, zip(*rows, strict=True)), strict=False)))

        tables = {name: table(rows) for name, rows in self.rows.items()}
        timeline = Timeline(labels=self.labels, steps=table([(0, self.now, 0, -1, 0, 0)]), **tables)
        calls = [STEPS * sum(row[2] == at for row in self.rows["launches"]) for at in range(len(self.kernels))]
        kernels = [
            kernel.model_copy(update={"calls": count, "counted_calls": count, "time_s": count * kernel.time_s})
            for kernel, count in zip(self.kernels, calls, strict=True)
        ]
        places = {name: getattr(self.tables, name) for name in ("frames", "stacks", "places")}
        loops = [ObservedLoop(steps=STEPS, quiet_step_s=[self.now / 1e6] * 5)]
        return profile(*kernels, timeline=timeline, loops=loops, **places | self.fields)

    def fixes(self):
        return analyse(self.document()).fixes
