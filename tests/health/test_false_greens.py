"""Copies of a healthy H100's result, each with something wrong that a verdict or a gate once let pass."""

import gzip
from datetime import timedelta
from pathlib import Path

import pytest

from gpuprobe.health.examination import Examination
from gpuprobe.health.verdict import judge_all
from gpuprobe.model import references, storage
from gpuprobe.model.bench import Conditions, DriverHealth, Measurement
from gpuprobe.ranks.merge import merge_benches

RECORDING = references.benches()["h100-sxm"]
RECORDING.measurements = [m for m in RECORDING.measurements if not m.params]


def card(*faults, host="node0"):
    document = RECORDING.model_copy(deep=True)
    document.devices[0].host = host
    for fault in faults:
        fault(document)
    return document


def slow(part, factor, reasons=()):
    def fault(document):
        for measurement in (m for m in document.measurements if part in m.metric):
            measurement.value *= factor
            measurement.conditions = Conditions(throttle_reasons=list(reasons))

    return fault


def status(text, *starts):
    def fault(document):
        for measurement in (m for m in document.measurements if m.metric.startswith(starts)):
            measurement.value, measurement.status = None, text

    return fault


def device(**fields):
    return lambda document: vars(document.devices[0]).update(fields)


def only(*starts, command=("--quick",)):
    def fault(document):
        document.measurements = [m for m in document.measurements if m.metric.startswith(starts)]
        document.command = ["gpuprobe", "bench", *command]

    return fault


def unfinished(document):
    document.complete = False


def soak(factor):
    def fault(document):
        tensor, dram = (document.headline(name).value for name in ("tensor.bf16.sustained", "memory.dram.copy"))
        document.mode, document.command = "soak", ["gpuprobe", "bench", "--soak", "60s"]
        document.measurements = [
            Measurement(metric="soak.tensor", value=factor * tensor, unit="op/s"),
            Measurement(metric="soak.dram", value=factor * dram, unit="B/s"),
            Measurement(metric="soak.clock_kept", value=1, unit="ratio", clock_hz=1e9),
        ]

    return fault


def memory_ran_at(clock_hz):
    return lambda document: setattr(document.telemetry[0], "memory_clock_hz", [clock_hz] * 9)


def driver(events=(), **after):
    return lambda document: document.health.append(DriverHealth(after=after, events=list(events)))


QUICK = only("memory.", "compute.", "tensor.")
FAULTS = {
    "hot": ([slow(".sustained", 0.55, ["heat"])], "short", ["sustained", "likely cause: heat"]),
    "hot, and no slower yet": ([slow("compute.fp32", 0.99, ["heat"])], "short", ["throttled by heat"]),
    "slow library": ([slow(".library", 0.5)], "short", ["library is at 50%"]),
    "small chip": ([device(multiprocessors=114)], "short", ["114 multiprocessors, where this model has 132"]),
    "small chip of a data sheet": ([device(name="NVIDIA H100 PCIe", multiprocessors=96)], "short", ["has 114"]),
    "small chip with more faults": (
        [device(multiprocessors=114), slow(".library", 0.5), slow("memory.dram", 0.8)],
        "short",
        ["114 multiprocessors", "library is at 58% of the h100-sxm reference for its size", "DRAM"],
    ),
    "lost memory": ([device(memory_bytes=2**36, memory_bus_bits=4096)], "short", ["64 GiB of memory", "4,096 bits"]),
    "interrupted": ([unfinished], "incomplete", ["did not finish"]),
    "most skipped": (
        [status("skipped: no room", "memory.l", "tensor.", "latency.", "launch.")],
        "incomplete",
        ["no room"],
    ),
    "all skipped": ([status("skipped: no room", "")], "incomplete", ["figures were skipped"]),
    "no DRAM": ([status("skipped: no room", "memory.dram")], "incomplete", ["DRAM could not be measured"]),
    "rows lost": ([only("latency.")], "incomplete", ["DRAM and vector rates"]),
    "no rows": ([only("nothing")], "incomplete", ["DRAM and vector rates"]),
    "zero": ([slow("memory.l2.read", 0)], "short", ["no possible value for L2 read"]),
    "slow soak": ([soak(0.5)], "short", ["soaked is at 50%"]),
    "memory set slow": ([slow("memory.dram", 0.6), device(memory_clock_hz=1593e6)], "short", ["clock of 1,593 MHz"]),
    "memory ran slow": ([slow("memory.dram", 0.6), memory_ran_at(1593e6)], "short", ["clock of 1,593 MHz"]),
    "x4 link": ([QUICK, device(pcie_width=4)], "short", ["narrow PCIe link (gen 5 x4"]),
    "two causes": (
        [slow("tensor.", 0.5, ["heat"]), slow("transfer.", 0.25), device(pcie_width=4)],
        "short",
        ["likely cause: heat", "likely cause: a narrow PCIe link"],
    ),
    "two of one cause": ([slow("memory.dram", 0.5), slow("compute.fp64", 0.7)], "short", ["DRAM", "Vector FP64"]),
    "wrong and slow": (
        [status("failed: wrong result", "compute.fp16"), slow("memory.dram", 0.5)],
        "faulty",
        ["Not to be trusted: Vector FP16", "Also, DRAM"],
    ),
    "Xid": ([driver(["Xid 79"])], "faulty", ["Xid 79"]),
}


def verdict(*faults):
    return judge_all(card(*faults), references.for_name)[0]


def said(outcome):
    return " ".join(outcome.out.split())


@pytest.mark.parametrize(("examination", "passed"), [
    (Examination(1, unexamined=["x"]), True),
    (Examination(0), False),
    (Examination(9, faults=["x"]), False),
    (Examination(9, lacking=["x"]), False),
])  # fmt: skip
def test_the_rule(examination, passed):
    assert examination.passed == passed


@pytest.mark.parametrize("name", FAULTS)
def test_a_verdict_names_the_fault(name):
    faults, state, words = FAULTS[name]
    found = verdict(*faults)
    assert (found.state, found.examination.passed) == (state, False)
    assert [word for word in words if word not in found.sentence] == [], found.sentence


@pytest.mark.parametrize(
    ("faults", "unexamined"),
    [
        ([lambda document: document.health.clear()], "the driver's record"),
        ([QUICK], "latency, launches and transfers (not run)"),
        ([only("latency.", command=["latency"])], "DRAM, vector rates"),
        ([status("skipped: no compiler", "launch.queued")], "Launch queued (skipped)"),
        ([device(name="Another card")], "(no reference or limit)"),
        ([QUICK, device(pcie_generation=4)], "transfers"),
        ([QUICK, device(name="NVIDIA GH200 480GB", pcie_width=1)], "transfers"),
        ([soak(0.95)], "the roofs (not run)"),
    ],
)
def test_a_healthy_card_passes_and_the_rest_is_named(faults, unexamined):
    found = verdict(slow("", 0.999), *faults)
    assert found.state == "healthy", found.sentence
    assert unexamined in "; ".join(found.examination.unexamined)


def test_the_recordings_are_healthy_and_the_frozen_bench_lacks_only_its_hosts_speed():
    for name in ("h100-sxm", "h200"):
        assert judge_all(references.benches()[name], references.for_name)[0].state == "healthy"
    frozen = storage.loads(gzip.decompress((Path(__file__).parents[1] / "format/v1/bench.json.gz").read_bytes()), "")
    (fault,) = judge_all(frozen, references.for_name)[0].examination.faults
    assert fault.startswith("Host to device is at 79% of the h100-sxm reference; likely cause: the host")


@pytest.mark.parametrize("name", ["hot", "no rows", "slow library"])
def test_a_report_opens_on_the_worst_gpu(cli, name):
    storage.save(merge_benches([card(), card(*FAULTS[name][0])]), Path("two.json"))
    first, second = (
        page.splitlines()[2] for page in cli("export", "two.json", "--format", "markdown").out.split("## ")[1:]
    )
    assert ("Healthy" in first, "Healthy" in second) == (False, True)


@pytest.mark.parametrize(
    ("fault", "words"), [(soak(0.5), "ran slow"), (lambda d: (soak(1)(d), unfinished(d)), "Incomplete")]
)
def test_a_soaks_page_is_not_green(cli, fault, words):
    storage.save(card(fault), Path("soak.json"))
    headline = cli("export", "soak.json", "--format", "markdown").out.splitlines()[2]
    assert words in headline and "✅" not in headline


def test_far_l2_is_explained(cli):
    assert "Far L2 is the half of a split L2" in cli("export", "h100-sxm", "--format", "markdown").out


def fleet(*documents, suffix=".json"):
    for number, document in enumerate(documents):
        storage.save(document, Path(f"fleet/{number}{suffix}"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FAULTS if name != "slow soak"])
@pytest.mark.parametrize("healthy", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_fleet_fails_and_names_the_gpu(cli, name, healthy):
    fleet(card(*FAULTS[name][0], host="sick"), *(card(host=f"node{number}") for number in range(healthy)))
    outcome = cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md")
    assert (outcome.code, "sick GPU 0" in Path("fleet.md").read_text(), "node0 GPU" in outcome.out) == (1, True, False)


def test_a_fleet_whose_soaks_were_all_slow_fails(cli):
    fleet(*(card(soak(0.5), host=f"node{number}") for number in range(3)))
    assert cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md").code == 1


def test_a_gpu_that_nothing_can_judge_fails_the_fleet(cli):
    fleet(card(), card(only("latency.", command=["latency"]), device(name="Another card"), host="odd"))
    outcome = cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md")
    assert (outcome.code, "nothing can be judged of 1 GPU" in said(outcome), "odd" in outcome.out) == (1, True, True)


@pytest.mark.parametrize("suffix", [".json.gz", ".JSON.xz"])
def test_packed_results_are_read_and_a_cut_one_fails(cli, suffix):
    fleet(*(card(host=f"node{number}") for number in range(3)), suffix=suffix)
    assert cli("compare", "fleet", "--fail-on", "5%", "--expect", "3x1", "-o", "fleet.md").code == 0
    cut = Path(f"fleet/1{suffix}")
    cut.write_bytes(cut.read_bytes()[:-100])
    outcome = cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md")
    assert (outcome.code, f"1{suffix}: the packed data is cut short" in said(outcome)) == (1, True)


@pytest.mark.parametrize("hosts", ["node[08-11]", "node08,node09,node[10,11]", "hosts.txt"])
def test_a_missing_node_is_named(cli, hosts):
    fleet(card(host="node08.example.org"), card(host="node10"), card(host="spare"))
    Path("hosts.txt").write_text("# rack 1\r\nnode08 slots=8\r\nnode09:8\r\n\r\nNODE10\r\nnode11", encoding="utf-16")
    outcome = cli("compare", "fleet", "--expect", "3x1", "--hosts", hosts, "-o", "fleet.md")
    assert (outcome.code, "No result from node09 and node11." in said(outcome)) == (1, True)
    assert cli("compare", "fleet", "--hosts", "node[08,10]", "-o", "fleet.md").code == 0


@pytest.mark.parametrize("hosts", ["", "node[1-", "node[3-1]", "a]b", "n[1-999999999]", "no/such/file"])
def test_a_bad_list_of_hosts_is_refused(cli, hosts):
    fleet(card())
    assert cli("compare", "fleet", "--hosts", hosts).code == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new", "words"),
    [
        ([[], [status("failed: wrong result", "banks.")]], "banks.broadcast failed or passed a limit on GPU 1"),
        ([[status("failed: wrong result", "")]] * 2, "failed or passed a limit on GPU 0"),
        ([[]], "has 1 of the old one's 2 GPUs"),
        ([[], [only("nothing")]], "has 1 of the old one's 2 GPUs"),
        ([[], [unfinished]], "the new run did not finish"),
        ([[], [status("skipped: no room", "memory.dram.read")]], "could not measure DRAM read"),
        ([[], [driver(ecc_uncorrected=2)]], "uncorrected ECC errors"),
        ([[], [QUICK, device(pcie_width=4)]], "the new GPU has a narrow PCIe link"),
        ([[slow("compute.fp32", 1, ["heat"])], []], "the new GPU was throttled by heat on GPU 0"),
    ],
)
def test_a_gate_of_two_benches_fails_and_says_why_first(cli, new, words):
    storage.save(merge_benches([card(), card()]), Path("old.json"))
    storage.save(merge_benches(card(*faults) for faults in new), Path("new.json"))
    assert cli("compare", "old.json", "new.json", "--fail-on", "5%", "-o", "gate.md").code == 1
    headline = Path("gate.md").read_text().splitlines()[2]
    assert headline.startswith("❌ **Not to be trusted") and words in headline.replace("\\", "")


def test_a_figure_that_was_not_asked_for_is_named_and_passes(cli):
    storage.save(card(), Path("old.json"))
    storage.save(card(QUICK), Path("new.json"))
    outcome = cli("compare", "old.json", "new.json", "--fail-on", "5%", "-o", "gate.md")
    assert (outcome.code, "Not examined: Shared latency" in said(outcome)) == (0, True)


def test_without_a_gate_distrust_still_comes_first(cli):
    storage.save(card(status("failed: wrong result", "compute.fp16")), Path("new.json"))
    assert cli("compare", "h100-sxm", "new.json", "-o", "both.md").code == 0
    assert Path("both.md").read_text().splitlines()[2].startswith("❌ **Not to be trusted")


def test_a_fleet_names_both_slow_parts_of_one_gpu(cli):
    sick = card(
        slow("tensor.", 0.5, ["power-cap"]), slow("memory.dram", 0.7), device(memory_clock_hz=1593e6), host="sick"
    )
    fleet(sick, *(card(host=f"node{number}") for number in range(3)))
    cli("compare", "fleet", "-o", "fleet.md")
    row = next(line for line in Path("fleet.md").read_text().splitlines() if "sick GPU 0" in line and "Tensor" in line)
    assert "also DRAM" in row and "the power cap; a memory clock of 1,593 MHz" in row


def test_a_fleet_reads_causes_that_only_the_telemetry_holds(cli):
    sick = card(slow("memory.dram", 0.6), host="sick")
    (log,) = sick.telemetry
    log.memory_clock_hz = [1593e6 if name == "dram" else 2619e6 for name in log.benchmark]
    log.throttle_reasons[-1] = "heat;power-cap"
    fleet(sick, *(card(host=f"node{number}") for number in range(3)))
    cli("compare", "fleet", "-o", "fleet.md")
    assert all(words in Path("fleet.md").read_text() for words in ("memory clock of 1,593 MHz", "throttled by heat"))


def test_a_small_chip_whose_rates_fit_its_size_has_that_fault_alone():
    smaller = (slow(part, 114 / 132) for part in ("compute.", "tensor.", "memory.l", "memory.shared"))
    assert len(verdict(device(multiprocessors=114), *smaller).examination.faults) == 1


@pytest.mark.parametrize(("again", "code"), [("memory.", 1), ("tensor.", 0)])
def test_only_a_run_of_the_same_work_clears_a_failure(cli, again, code):
    failed = card(only("tensor.", command=["tensor"]), status("failed: wrong result", ""), host="sick")
    later = card(only(again, command=[again[:-1]]), host="sick")
    later.created += timedelta(hours=1)
    fleet(card(), failed, later)
    assert cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md").code == code


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        (only("launch.", command=["launch"]), 1, "nothing can be judged of 1 GPU"),
        (lambda d: vars(d).update(devices=[], measurements=[], telemetry=[]), 1, "1.json holds no GPU"),
        (QUICK, 0, "more on odd GPU 0"),
    ],
)
def test_a_fleet_names_what_was_measured_less_than_the_rest(cli, fault, code, words):
    fleet(card(), card(fault, host="odd"))
    outcome = cli("compare", "fleet", "--fail-on", "5%", "-o", "fleet.md")
    assert (outcome.code, words in said(outcome)) == (code, True), outcome.out
