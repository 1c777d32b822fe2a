"""Lines, stacks and the host's activity in plain Python programs, and in native ones."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.collectors.python.binaries import bare_name
from tests.collectors.python.conftest import seen

TWISTS = '''
import asyncio, threading
def größe_中(n):
    for _ in range(n):
        yield (0,
               launch("generator"))
class Thing:
    def __init__(self):
        [launch("comprehension") for _ in range(1)]
async def later():
    await asyncio.sleep(0)
    launch("coroutine")
def deep(n):
    return deep(n - 1) if n else launch("deep")
def far():
    """{gap}"""
    launch("far")
for _ in range(40):  # until the interpreter has specialised the code
    list(map(lambda n: list(größe_中(n)), [1]))
    Thing()
asyncio.run(later())
deep(400)
far()
thread = threading.Thread(target=lambda: launch("thread")); thread.start(); thread.join()
'''.format(gap="\n" * 5000)


def interpreter(version):
    folders = Path(sys.executable).parent, Path(__file__).parents[3] / f".toolchain/python{version}/bin"
    found = shutil.which(f"python{version}", path=os.pathsep.join(map(str, folders)))
    return found or pytest.skip(f"needs Python {version}: run .ci/pythons")


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14", "3.15"])
def test_each_launch_has_the_line_that_was_executing(placed, version):
    launches = {each.name: each for each in seen(placed(TWISTS, [interpreter(version), "program.py"]))}
    assert len(launches) == 6
    assert [name for name, each in launches.items() if f'launch("{name}")' not in each.text] == []
    functions = [(frame.function, frame.user) for frame in launches["generator"].stack]
    assert functions == [("<module>", True), ("<lambda>", True), ("größe_中", True), ("launch", False)]
    assert {frame.file for frame in launches["generator"].stack} == {"program.py", "standin_cuda.py"}


def test_copies_and_waits_have_lines(placed):
    document = placed("launch('k')\ncopies(64)\nsynchronize()")
    assert {each.text for each in seen(document, "copies")} == {"copies(64)"}
    assert [each.text for each in seen(document, "synchronisations")] == ["synchronize()"]


def test_a_replayed_kernel_has_the_line_at_capture(placed):
    document = placed("with capture():\n  launch('a')\n  launch('b')\nlaunch_graph()\nlaunch_graph()")
    assert [each.text for each in seen(document)] == ["launch('a')", "launch('b')"] * 2
    assert document.frameworks == ["graphs"]


def test_the_host_is_sampled_between_launches(placed):
    source = """
        import gc
        kept = [[] for _ in range(300_000)]
        for _ in range(5):
            launch("k")
            time.sleep(0.04)
            gc.collect()
    """
    times_ns = Counter()
    for each in seen(placed(source), "host"):
        times_ns[each.text, each.name] += each.duration_ns
    assert times_ns["time.sleep(0.04)", ""] > 0.1e9
    assert [text for text, label in times_ns if label == "garbage collection"][:1] == ["gc.collect()"]


def test_only_the_lines_round_a_place_are_kept(placed):
    source = "SECRET = 1\n\n\n# one\n# two\nlaunch('k')\n"
    document = placed(source)
    quoted = [(excerpt.file, excerpt.first_line, excerpt.lines) for excerpt in document.sources]
    assert quoted == [("program.py", 7, ["# one", "# two", "launch('k')"])]
    assert str(Path.cwd()) not in document.model_dump_json()
    assert placed(source, source=False).sources == []


def test_a_file_that_was_edited_meanwhile_is_not_quoted(placed):
    document = placed("launch('k'); time.sleep(0.05); open(__file__, 'a').write('# edited')")
    assert (document.sources, next(seen(document)).frame.line) == ([], 4)


def test_a_killed_program_keeps_its_places(placed):
    document = placed("launch('k')\ntime.sleep(1.5); os.kill(os.getpid(), 9)", status=-signal.SIGKILL)
    assert [each.text for each in seen(document)] == ["launch('k')"]


def test_forks_and_threads_that_come_and_go_do_no_harm(placed):
    source = """
        import threading, warnings
        warnings.simplefilter("ignore")
        def work():
            for _ in range(20): launch("k", 1); sum(range(500))
        for _ in range(40):
            threads = [threading.Thread(target=work) for _ in range(3)]
            for thread in threads: thread.start()
            if not (child := os.fork()): os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            for thread in threads: thread.join()
    """
    assert Counter(each.frame.function for each in seen(placed(source))) == {"work": 2400}


def test_an_isolated_interpreter_gets_no_wrong_line(placed):
    source = "import sys; sys.path.append('site-packages'); from standin_cuda import *; initialise(); launch('k')"
    document = placed(command=[sys.executable, "-I", "-c", source])
    assert [each.frame for each in seen(document)] == [None]
    assert "no-places" in [notice.id for notice in document.notices]


NATIVE = """
#include <cstdint>
extern "C" void standin_initialise(), standin_launch(const char*, unsigned, uint64_t, uint64_t, unsigned);
__attribute__((noinline)) void scale(float*) { standin_launch("_Z5scalePf", 1, 900, 1, 7); asm(""); }  // as nvcc writes
__attribute__((noinline)) void sweep() {
  scale(nullptr);  // first
  scale(nullptr);  // second
  asm("");
}
int main() {
  standin_initialise();
  for (int i = 0; i < 3; i++) sweep();
}
"""


@pytest.mark.parametrize("debug", [True, False])
def test_a_native_program_gives_its_function_and_with_debug_information_its_line(placed, standin, debug):
    Path("main.cpp").write_text(NATIVE)
    Path("libcuda.so.1").symlink_to(standin)
    subprocess.run(["g++", "-O2", *["-g"] * debug, "main.cpp", standin, "-Wl,-rpath,$ORIGIN", "-o", "main"], check=True)
    launches = list(seen(placed(command=["./main"])))
    assert [frame.function for frame in launches[0].stack if frame.user] == ["main", "sweep"]
    expected = ["scale(nullptr);  // first", "scale(nullptr);  // second"] if debug else [None, None]
    assert [each.text for each in launches] == expected * 3


@pytest.mark.own_process
def test_each_block_of_one_process_has_its_places(backend, cli):
    import standin_cuda

    for _ in range(2):
        with gpuprobe.profile() as run:
            standin_cuda.launch("k")
        document = run.result.document
        (place,) = document.timeline.launches["place"]
        assert document.stack_of(place)[-2].function == "test_each_block_of_one_process_has_its_places"


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("void (anonymous namespace)::a::step<b<int>, 3>(float*)", "a::step"),
        ("main::{lambda()#1}::operator()() const", "main"),
        ("step(int)::{lambda(float)#2}::operator()(float) const", "step"),
    ],
)
def test_a_native_function_is_named_as_its_author_would(function, name):
    assert bare_name(function) == name
