"""Stalls in CUDA C++ that a framework wrote are told by the contender's own lines."""

import json
import sys
from pathlib import Path

import pytest

from gpuprobe.errors import UnavailableError
from gpuprobe.model.profile.stalls import StalledInstruction, StalledLine, Stalls
from gpuprobe.shootout.evidence.generated import by_origin, with_origins
from tests.shootout.frameworks import ABSENT, with_framework

WRITTEN = """\
#line 20 "/home/own.py"
#pragma unroll
for (;;) {
#line 21 "/home/own.py"
#line 20 "/home/own.py"
load;
added;
#line 169 "/opt/framework/own.py"
reduce;
#line 7 "/home/own.py"
store;
"""


def test_a_statement_names_its_origin_and_nothing_else_does():
    assert with_origins(WRITTEN, Path("/opt/framework")).splitlines() == [
        "#pragma unroll",
        "for (;;) {  // from own.py:20",
        "load;  // from own.py:20",
        "added;",
        "reduce;",
        "store;  // from own.py:7",
    ]


def test_statements_of_one_origin_are_summed():
    def line(number, instruction, shown_at=None, **reasons):
        fields = {"samples": sum(reasons.values()), "reasons": reasons, "faults": {"uncoalesced": number}}
        return StalledLine(file="made.cu", line=number, instruction=instruction, shown_at=shown_at, **fields)

    lines = [line(4, "BAR", 6, barrier=50), line(2, "BRA", wait=20, drain=15), line(3, "LDG", 6, drain=25)]
    code = [StalledInstruction(offset=16 * at, text="", line=at) for at in range(3)]
    files = {"made.cu": with_origins(WRITTEN, Path("/opt/framework"))}
    stalls = by_origin(Stalls(samples=110, lines=lines, code=code), files)
    own, added = stalls.lines
    assert (own.file, own.line, own.samples, own.instruction, own.shown_at) == ("own.py", 20, 60, "LDG", 7)
    assert (list(own.reasons.items()), own.faults) == ([("drain", 40), ("wait", 20)], {"uncoalesced": 5})
    assert (added.file, added.line, added.samples, added.shown_at) == ("made.cu", 4, 50, None)
    assert [each.line for each in stalls.code] == [1, 0, 0]


def print_lines(workload, shape, *opcodes):
    """In a process that has TileLang: for each opcode, the text of the lines that its samples would be told by."""
    from gpuprobe.machine_code import sass
    from gpuprobe.machine_code.stalls.attribution import attribute
    from tests.shootout.test_contenders import loaded

    problem, program, setting = loaded(workload, "tilelang", [shape])
    build = program.module.build(problem, "sm_90", **setting)
    instructions = sass.disassemble(build.cubin)[build.kernel].instructions
    files = build.texts | {"tilelang_.py": Path(program.module.__file__).read_text()}

    def texts(opcode):
        offsets = [
            sass.INSTRUCTION_BYTES * at for at, each in enumerate(instructions) if each.opcode.startswith(opcode)
        ]
        stalls = by_origin(attribute(instructions, {(offset, "selected"): 1 for offset in offsets}, None), files)
        return [files[Path(each.file).name].split("\n")[each.line - 1] for each in stalls.lines if each.samples]

    print(json.dumps([texts(opcode) for opcode in opcodes]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workload", "shape", "meant"),
    [
        ("softmax", "4096x4096", {"LDG": ["T.copy(x"], "STG": ["T.copy(held"], "BAR": ["AllReduce", "__syncthreads"]}),
        ("gemm", "512x512x512", {"UTMALDG": ["T.tma_copy"], "HGMMA": ["warpgroup_arrive"], "BAR": ["__sync"]}),
    ],
)
def test_tilelangs_instructions_are_on_the_lines_that_made_them(workload, shape, meant):
    found = json.loads(with_framework("tilelang", "-m", __name__, workload, shape, *meant).splitlines()[-1])
    for texts, signs in zip(found, meant.values(), strict=True):
        assert texts and all(any(sign in text for sign in signs) for text in texts), texts


if __name__ == "__main__":
    try:
        print_lines(*sys.argv[1:])
    except (UnavailableError, pytest.skip.Exception) as error:
        print(error)
        sys.exit(ABSENT)
