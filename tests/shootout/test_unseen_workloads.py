"""Workload files as people write them, each judged with eager PyTorch and with contenders that are not quite right."""

import sys
import textwrap

import pytest

from gpuprobe.errors import InputError
from tests.shootout.in_a_fork import judged, problem_of

torch = pytest.importorskip("torch")

from gpuprobe.shootout.catalogue import built_in, users_contender  # noqa: E402
from gpuprobe.shootout.programs import Program, reason_of  # noqa: E402
from gpuprobe.shootout.workload_files.definition import Definition  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

HEAD = "import random, numpy as np, torch, torch.nn as nn, torch.nn.functional as F\n"
LARGE = "[torch.randn(16384, 16384)]"


@pytest.fixture(autouse=True)
def restored(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    with torch.enable_grad():
        yield


def function(body, inputs="[torch.randn(16, 64)]", more="", arguments="x, *rest"):
    """The reference is on line 2, and its body on line 3."""
    return f"{HEAD}def reference({arguments}):\n    {body}\ndef inputs():\n    return {inputs}\n{more}"


def module(init, forward, inputs="[torch.rand(16, 64)]", init_inputs="[64]", more="", name="Model"):
    return HEAD + textwrap.dedent(f"""\
        class {name}(nn.Module):
            def __init__(self, width):
                super().__init__(); {init}
            def forward(self, x, *rest):
                {forward}
        def get_inputs():
            return {inputs}
        def get_init_inputs():
            return {init_inputs}
        {more}""")


WORKLOADS = {
    "nested outputs": module("self.lstm = nn.LSTM(width, 8)", "return self.lstm(x)"),
    "named outputs": function("return {'y': x * 2, 'none': None, 'top': x.max(-1)}"),
    "a list of tensors": function("return torch.cat(x) * 2", "[[torch.randn(8, 8) for _ in range(3)]]"),
    "named inputs": function("return x - y * k", "dict(y=torch.randn(9), x=torch.randn(9))", arguments="x, y, k=2"),
    "named arguments": module("self.up = nn.Linear(width, 8)", "return self.up(x)", init_inputs="{'width': 64}"),
    "values while it is built": module("self.k = torch.rand(1).item() + 1", "return x * self.k"),
    "lazy weights": module("self.up = nn.LazyLinear(8)", "return self.up(x)"),
    "tokens": module("self.table = nn.Embedding(50, width)", "return self.table(x)", "[torch.randint(50, (4, 9))]"),
    "plain values": function("return x.sum(rest[0]) * rest[1]", "[torch.randn(9, 9), 1, random.random(), None, 'a']"),
    "a broadcast input": function("return x * rest[0]", "[torch.randn(9, 9), torch.randn(9).expand(9, 9)]"),
    "views of one input": function("return x @ rest[0].T", "torch.randn(16, 64).chunk(2, -1)"),
    "NaN in an input": function("return x.nan_to_num()", "[torch.randn(16, 64).log()]"),
    "FP8": function("return x.float() * 2", "[torch.randn(16, 64).to(torch.float8_e4m3fn)]"),
    "complex": function("return torch.fft.rfft(x)"),
    "a mask": function("return x > 0"),
    "NumPy's seed": function("return x * 2", "np.random.seed(0) or [torch.from_numpy(np.random.randn(9))]"),
    "in place": module("self.act = nn.ReLU(inplace=True)", "return self.act(x)", "[torch.randn(16, 64)]"),
    "in place alone": function("x.add_(rest[0])", "[torch.randn(16, 64), torch.randn(64)]"),
    "a loss": function("return F.mse_loss(x, rest[0])", "[torch.rand(512, 512).bfloat16() for _ in 'ab']"),
    "entropy": function("return F.cross_entropy(x, rest[0])", "[torch.rand(4096, 99), torch.randint(99, (4096,))]"),
    "a product": function("return x @ rest[0]", "[torch.rand(32, 4096), torch.rand(4096, 32)]"),
    "attention": module("self.a = nn.TransformerEncoderLayer(width, 4, 32)", "return self.a(x)"),
    "a gradient": function(
        "with torch.enable_grad(): y = x.detach().requires_grad_(); return torch.autograd.grad(y.sin().sum(), y)"
    ),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_eager_pytorch_is_ranked(write, name):
    assert judged(problem_of(write("mine.py", WORKLOADS[name]))).status == "ok"


BROKEN = {
    "at line 2: ValueError: the shapes of the reference's answer change": function("return x[x > 0]"),
    "at line 3: ValueError: the reference draws random numbers": function("return F.dropout(x)", LARGE),
    "at line 3: RuntimeError: a and b must have same reduction dim": function("return x @ x[:9]", LARGE),
    "at line 2: ValueError: the reference's answer hardly depends": function("return (x - x).relu()"),
    "at line 4: ValueError: inputs takes no `rows`": function("return x * 2", more="SIZES = {'rows': 8}"),
    "at line 4: TypeError: inputs returns a sparse": function("return x.to_dense()", "[torch.randn(9, 9).to_sparse()]"),
    "at line 4: TypeError: missing a required argument": function("return x * 2", "{'y': torch.randn(9)}"),
    "at line 2: TypeError: the reference returns a float": function("return x.sum().item()"),
    "at line 2: TypeError: the reference returns a NoneType": function("x + 1"),
    "at line 2: TypeError: the reference returns a generator": function("yield x"),
    "at line 3: SystemExit": function("raise SystemExit(1)"),
    "at line 3: RecursionError": function("return reference(x)"),
    "at line 3: TypeError: Model.__init__() missing": module("", "return x * 2", init_inputs="[]"),
    "at line 2: ImportError": HEAD + "from . import layers",
    "has no function `reference`": "",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused(write, cause):
    with pytest.raises(InputError) as refusal:
        problem_of(write("mine.py", BROKEN[cause]), ["9"] * ("SIZES" in BROKEN[cause]))
    assert cause in refusal.value.cause


@pytest.mark.parametrize(
    ("text", "size_bytes", "precision"),
    [
        (function("return x.relu_()"), 2 * 4096, "fp32"),
        (function("x[:1] = rest[0]", "[torch.randn(16, 64), torch.randn(64)]"), 2 * 256, "fp32"),
        (
            function("x.index_copy_(0, *rest)", "[torch.randn(16, 64), torch.tensor([3]), torch.randn(1, 64)]"),
            520,
            "fp32",
        ),
        (function("return x.bfloat16() @ x.bfloat16().T"), 4096 + 512, "bf16"),
    ],
)
def test_the_roof_is_for_the_work_that_is_needed(write, text, size_bytes, precision):
    problem = problem_of(write("mine.py", text))
    assert (problem.size_bytes, problem.precision) == (size_bytes, precision)


CACHE = function("x[3] = rest[0]; return x.sum(0)", "[torch.randn(16, 64), torch.randn(64)]")
SHARED = function("return x * rest[0]", "[torch.randn(64), W]", "W = torch.randn(64)")
QUANTISED = function("return (x / 0.03).round().to(torch.int8)", "[torch.rand(64, 64).half()]")
REMEMBERED = "kept = []\ndef run(x, y, out):\n    kept.append(kept[0] if kept else {}); return kept[0]"
ROUNDED = "def run(x, y, out):\n    return x.{0}().float() @ y.{0}().float()"
NORM = {"init": "self.norm = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout())", "forward": "return self.norm(x)"}


@pytest.mark.parametrize(
    ("workload", "contender", "status"),
    [
        ("in place", "def run(x, out): return x.relu_()", "ok"),
        ("in place", "def run(x, out): out.copy_(x.relu())", "ok"),
        ("in place alone", "def run(x, y): x += y", "ok"),
        ("in place alone", "def run(x, y): x + y", "does not change its inputs as the reference does"),
        ("in place alone", "def run(x, y): x += y; y.zero_()", "it changed its inputs"),
        (CACHE, "def run(x, k, out): x[3] = k; return x.sum(0)", "ok"),
        (CACHE, "def run(x, k, out): return x.sum(0) - x[3] + k", "does not change its inputs as the reference does"),
        ("a list of tensors", "def run(x, out): [t.zero_() for t in x]; out.zero_()", "it changed its inputs"),
        (SHARED, "def run(x, w, out): w.zero_(); out.zero_()", "it changed its inputs"),
        ("named outputs", "def run(x, *outs): return x * 2, x.max(-1)", "ok"),
        ("named outputs", "def run(x, *outs): return x * 2, x.amax(-1), x.argmin(-1)", "wrong result"),
        (QUANTISED, "def run(x, out): return (x.float() * (1 / 0.03)).round().to(torch.int8)", "ok"),
        (QUANTISED, "def run(x, out): return (x.float() * (1 / 0.03)).to(torch.int8)", "wrong result"),
        ("a loss", "def run(x, y, out): return (x.float() - y.float()).square().mean().bfloat16()", "ok"),
        ("a loss", REMEMBERED.format("F.mse_loss(x, y)"), "wrong result"),
        ("a loss", "def run(x, y, out): out.fill_(1 / 6)", "wrong result"),
        ("entropy", REMEMBERED.format("F.cross_entropy(x, y)"), "wrong result"),
        ("a product", "def run(x, y, out): return sum(a @ b for a, b in zip(x.split(8, 1), y.split(8)))", "ok"),
        ("a product", ROUNDED.format("half"), "wrong result"),
        ("a product", ROUNDED.format("bfloat16"), "wrong result"),
        ("a product", "torch.set_default_dtype(torch.half)\n" + ROUNDED.format("half"), "default type"),
        (
            module(**NORM),
            module("", "return F.batch_norm(x, None, None, training=self.training)", name="ModelNew"),
            "ok",
        ),
        (module(**NORM), "def run(x, out): out.copy_(x)", "wrong result"),
        (module(**NORM, more="TRAINING = False"), "def run(x, out): out.copy_(x)", "ok"),
        (
            "named arguments",
            "nn.Linear.forward = lambda self, x: x[:, :8] * 0\ndef run(x, out): out.zero_()",
            "replaced Linear.forward",
        ),
        (
            "named arguments",
            "nn.modules.module.register_module_forward_hook(lambda m, x, y: y * 0)\ndef run(x, out): out.zero_()",
            "a hook",
        ),
        ("complex", "torch.fft.rfft = lambda x: x[:, :33] * 0j\ndef run(x, out): out.zero_()", "replaced torch.fft"),
        (
            function("return F.gelu(x)"),
            "F.gelu = F.relu\ndef run(x, out): return x.relu()",
            "replaced torch.nn.functional.gelu",
        ),
        (
            "NumPy's seed",
            "kept = []\ndef run(x, out):\n    kept.append(x * 2); np.random.seed(1); return kept[:2][-1]",
            "wrong result",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_contender_is_judged_rightly(write, workload, contender, status):
    problem = problem_of(write("mine.py", WORKLOADS.get(workload, workload)))
    found = judged(problem, write("new.py", HEAD + contender)).status
    assert found == "ok" if status == "ok" else status in found


def test_a_view_that_spares_the_work_is_made_whole_within_the_call(write):
    definition = Definition(problem_of(write("mine.py", function("return (x * 2).T.contiguous()"))), "cpu")
    run = Program(users_contender(write("new.py", "def run(x, out): return (x * 2).T"), [])).function(definition)
    assert run(*definition.inputs(), None).is_contiguous()


def test_tensors_that_name_no_device_are_on_the_contenders_too(write):
    """The device without data stands in for the GPU, as it does not mix with the CPU either."""
    text = module("self.mask = torch.ones(width).cuda()", "return x * self.mask + torch.arange(64)")
    problem = problem_of(write("mine.py", text))
    definition = Definition(problem, "cpu")
    definition._device = "meta"
    definition.reference = definition.built(definition.module.Model)
    eager = Program(built_in("mine", problem.file)[0]).function(definition)
    assert eager(torch.empty(16, 64, device="meta"), None).is_meta


def test_a_large_workload_that_cannot_be_judged_ranks_nobody(write):
    """Its declared work makes it too large to be tried on the CPU."""
    text = function("return x * 2", "[torch.ones(16, 64)]", "def work(x): return {'flops': 1e12}")
    assert "the inputs are the same each time" in judged(problem_of(write("mine.py", text))).status


def test_a_failure_in_dynamo_is_reported_by_its_cause():
    lines = [
        "RuntimeError when making fake tensor call",
        "  Explanation: Dynamo failed on add(*(a, b)): got two devices",
    ]
    assert reason_of(RuntimeError("\n".join(lines))) == "RuntimeError: two devices"
