"""The agent as an HSA tool, under AMD's real runtimes on the software GPU."""

import csv
import os
import shutil
import signal
import subprocess
from collections import Counter

import pytest

import harness
from gpu_stand_in import StandInNode
from harness import MPIRUN, Recording
from rocm import ADDRESS, DEVICE, RATE, Rocm, copy_ns, kernel_ns, rocm_fixture  # noqa: F401

pytestmark = pytest.mark.root
full = pytest.mark.full

AGENT = harness.BUILD / "librankflame-agent.so"
SCALE = "physics::scale<float, 3>"
MIB = 1 << 20
EVENT_ITEMS = 2_560_000
# Each step has a size of its own, and so a row of its own.
TOUR = [
    "add:300:1280",
    "scale:7:1536",
    "shapes",
    "resources",
    "graph:3:1792",
    "module:4:2304",
    "streams:5:2560",
    "threads:20:2816",
    f"events:3:{EVENT_ITEMS}",
    "markers:3",
    f"copies:2:{MIB}",
    "keep:3:4000000",
    "churn:5:700000",
    "pin:1:9000000",
    "sync",
]
LATE = """
import ctypes, sys
steps = ctypes.CDLL(sys.argv[1])
for step in sys.argv[2:]:
    steps.run_step(step.encode())
"""
USE_OPENCL = """
import ctypes
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
"""


@pytest.fixture(scope="module")
def tour(rocm, scratch):
    return rocm.record(scratch() / "out", *TOUR)


def hsa_steps(rocm, *steps):
    return [rocm.folder / "hsa-steps", rocm.folder / "hip-module.hsaco", *steps]


def record_hsa(rocm, out, *steps, env=None, prefix=(), **variables):
    job = rocm.job(*hsa_steps(rocm, *steps), **variables)
    recording = harness.record(out, *job, rate=RATE, env=env, prefix=prefix)
    # Debian's runtime counts the signals that are left when it is shut down.
    assert "leak" not in recording.result.stderr
    return recording


def items_of(row):
    items = 1
    for size in row["global_items"].split("x"):
        items *= int(size)
    return items


def exact_calls(recording, *selection):
    """Calls by kernel and size, once it is checked that each of them has its true time."""
    calls = Counter()
    for row in recording.table("kernels", *selection):
        true_ns = kernel_ns(items_of(row))
        assert (row["timing"], row["untimed_calls"], row["failed_calls"]) == ("device", 0, 0), row
        assert (row["min_ns"], row["max_ns"]) == (true_ns, true_ns), row
        assert row["total_ns"] == row["calls"] * true_ns, row
        calls[row["kernel"], row["global_items"]] += row["calls"]
    assert not recording.sql("SELECT cause FROM losses WHERE cause LIKE 'gpu%'")
    return calls


def launches(recording, kernel, *callers):
    """How many launches of the kernel have a whole stack with these callers."""
    stacks = recording.stacks("--metric", "launches").through(f"{kernel}_[g]")
    return round(1e6 * stacks.complete().through(*callers).seconds)


def said(recording):
    return " ".join(recording.summary().split())


def printed(recording, word):
    lines = (line.split() for line in recording.result.stdout.splitlines())
    return [int(line[1]) for line in lines if line[0] == word]


def test_every_dispatch_has_its_name_size_and_exact_time(tour):
    assert exact_calls(tour) == {
        ("vector_add", "1280"): 300,
        (SCALE, "1536"): 7,
        ("vector_add", "64x32"): 1,
        ("vector_add", "8x1x6"): 1,
        ("many_registers", "1024"): 1,
        ("spilling", "1024"): 1,
        ("tiled", "1024"): 1,
        ("tiled", "2048"): 1,
        ("in_graph", "1792"): 30,
        ("from_module", "2304"): 4,
        ("vector_add", "2560"): 30,
        ("vector_add", "2816"): 60,
        (SCALE, "2816"): 100,
        ("vector_add", str(EVENT_ITEMS)): 3,
    }
    rows = tour.table("kernels")
    groups = {row["global_items"]: row["group_items"] for row in rows}
    assert (groups["1280"], groups["64x32"], groups["8x1x6"]) == ("256", "16x4", "4x1x2")
    assert {row["device"] for row in rows} == {DEVICE}
    assert "ROCm:" not in said(tour) and "unseen" not in said(tour)


def test_each_launch_has_the_stack_of_its_own_thread(tour):
    stacks = tour.stacks("--metric", "launches")

    def count(kernel, *callers):
        return round(1e6 * stacks.complete().through(f"{kernel}_[g]").through(*callers).seconds)

    assert count("vector_add", "main", "run_step", "step_add") == 300
    assert count("in_graph", "main", "run_step", "step_graph") == 30
    assert count("from_module", "main", "run_step", "step_module") == 4
    assert count("vector_add", "thread_that_adds") == 60
    assert count(SCALE, "thread_that_scales") == 100
    assert not stacks.matching("librankflame|hsa_launches|before_store").entries


def test_resources_are_the_code_objects_and_occupancy_is_hips(tour):
    rows = {(row["kernel"], row["global_items"]): row for row in tour.table("kernels")}
    registers = [f"{kind}_registers" for kind in ("vector", "accumulation", "scalar")]

    # 70 scalar registers and those that the compiler reserves, in blocks of 16.
    assert [rows["many_registers", "1024"][column] for column in registers] == [100, 28, 80]
    assert [rows["tiled", items]["lds_bytes"] for items in ("1024", "2048")] == [16384, 32768]
    assert 1000 <= rows["spilling", "1024"]["scratch_bytes"] <= 1040
    assert (rows["vector_add", "1280"]["lds_bytes"], rows["tiled", "1024"]["scratch_bytes"]) == (
        0,
        0,
    )

    answers = [line.split() for line in tour.result.stdout.splitlines() if "events" not in line]
    assert len(answers) == 4
    for kernel, items, groups in answers:
        # A group has 4 of a compute unit's 32 waves.
        assert rows[kernel, items]["occupancy_pct"] == 100 * int(groups) * 4 / 32


def test_the_programs_own_events_stay_right(rocm, tour):
    measured = printed(tour, "events")

    assert len(measured) == 3
    # The older HIP takes them from markers around the kernel, which a busy host delays.
    for ns in measured:
        assert ns >= kernel_ns(EVENT_ITEMS) - 1
        assert ns <= kernel_ns(EVENT_ITEMS) + 1 or rocm.version == "5.2.3"


def test_copies_have_their_direction_size_and_time(tour):
    rows = {row["direction"]: row for row in tour.table("transfers")}
    sizes = {"host_to_device": [MIB, MIB, MIB // 2], "device_to_host": [MIB] * 4}

    assert set(rows) == set(sizes)
    for direction, row in rows.items():
        assert (row["calls"], row["bytes"]) == (len(sizes[direction]), sum(sizes[direction]))
        assert (row["device"], row["timing"], row["untimed_calls"]) == (DEVICE, "device", 0)
        assert row["total_ns"] == sum(map(copy_ns, sizes[direction]))


def test_device_memory_belongs_to_the_callers_of_hipmalloc(tour):
    rows = {row["function"]: row for row in tour.table("memory") if row["kind"] == "device"}

    def figures(function):
        return rows[function]["live_bytes"], rows[function]["allocated_bytes"]

    assert figures("step_keep") == (12_000_000, 12_000_000)
    assert figures("step_churn") == (0, 3_500_000)
    assert figures("step_copies") == (0, MIB)
    assert "/steps.cpp:" in rows["step_keep"]["location"]
    assert "step_pin" not in rows


@pytest.mark.time_limit(120)
def test_each_of_four_ranks_gets_its_own_table(rocm, out):
    job = rocm.job(rocm.folder / "hip-ranks", SOFT_KFD_GPUS=2)
    recording = harness.record(out, *MPIRUN["mpich"], "-n", 4, *job, rate=RATE)
    transfers = recording.table("transfers")

    for rank in range(4):
        items, calls = (rank + 1) * 25600, (rank + 1) * 10
        with open(out / "ranks" / f"{rank:04}" / "kernels.csv") as file:
            (row,) = csv.DictReader(file)
        columns = ["rank", "device", "kernel", "global_items", "group_items", "calls", "total_ns"]
        true = [rank, f"gfx90a #{rank % 2}", "vector_add", items, 256, calls, calls * items]
        assert [row[column] for column in columns] == [str(value) for value in true]
        copied = {row["direction"]: row["bytes"] for row in transfers if row["rank"] == rank}
        assert copied == {"host_to_device": 8 * items, "device_to_host": 4 * items}
    assert launches(recording, "vector_add", "main", "add_vectors") == 100
    addresses = recording.sql("SELECT DISTINCT address FROM gpu_operations WHERE address > ''")
    assert sorted(addresses) == [(ADDRESS,), ("0000:04:00.0",)]


def test_a_runtime_that_python_loads_late(rocm, out):
    python = ["/usr/bin/python3", "-c", LATE, rocm.folder / "hip-steps.so", "add:20:2048", "sync"]
    recording = harness.record(out, *rocm.job(*python), rate=RATE)

    assert exact_calls(recording) == {("vector_add", "2048"): 20}
    assert launches(recording, "vector_add", "run_step", "step_add") == 20


def test_plain_hsa_on_a_small_queue(rocm, out):
    steps = ["launch:300:10240", "batches:30:2048", "threads:200:4096", "timed:4:3072"]
    steps += ["fork:5:5120", "restart", "launch:3:6144", "nameless"]
    recording = record_hsa(rocm, out, *steps)
    calls = exact_calls(recording)

    (nameless,) = [key for key in calls if key[0].startswith("kernel@0x")]
    assert calls == {
        ("from_module", "10240"): 300,
        ("from_module", "2048"): 300,
        ("from_module", "4096"): 600,
        ("also_from_module", "4096"): 200,
        ("from_module", "3072"): 4,
        ("from_module", "5120"): 5,
        ("from_module", "6144"): 3,
        nameless: 1,
    }
    assert printed(recording, "timed") == [kernel_ns(3072)] * 4
    assert printed(recording, "child") == [0]
    assert launches(recording, "from_module", "thread_of_kernel", "launch") == 600
    assert launches(recording, "also_from_module", "thread_of_other_kernel", "launch") == 200


@pytest.mark.parametrize("place", ["before", pytest.param("after", marks=full)])
def test_another_tool_keeps_the_queues_and_the_summary_says_so(rocm, out, place):
    tool = rocm.folder / "other-tool.so"
    if place == "before":
        settings = {"env": {"HSA_TOOLS_LIB": tool}}
        note = "ROCm: another tool, other-tool.so, holds the runtime's queues"
    else:
        settings = {"HSA_TOOLS_LIB": f"{AGENT} {tool}"}
        note = "ROCm: a tool that was loaded after the agent took the program's queues"
    recording = record_hsa(rocm, out, "launch:10", "timed", OTHER_TOOL="queues", **settings)

    assert recording.result.stdout == f"timed {kernel_ns(1024)}\nother tool saw 11\n"
    assert note in said(recording)
    assert recording.table("kernels") == []


@full
def test_a_tool_that_leaves_the_queues_alone_works_beside_the_agent(rocm, out):
    tools = {"HSA_TOOLS_LIB": rocm.folder / "other-tool.so"}
    recording = record_hsa(rocm, out, "launch:10", env=tools, OTHER_TOOL="watches")

    assert recording.result.stdout == "other tool saw 1\n"
    assert exact_calls(recording) == {("from_module", "1024"): 10}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("moved", "its functions for intercepting a queue have moved"),
        pytest.param("odd-size", "its tables have no likely size", marks=full),
    ],
)
def test_an_unknown_version_turns_the_agent_off_and_the_job_goes_on(rocm, out, fault, cause):
    tools = {"HSA_TOOLS_LIB": rocm.folder / "other-tool.so"}
    recording = record_hsa(rocm, out, "timed:2", env=tools, OTHER_TOOL=fault)

    assert printed(recording, "timed") == [kernel_ns(1024)] * 2
    assert f"this version of the runtime is not understood ({cause})" in said(recording)
    assert recording.table("kernels") == []


@full
@pytest.mark.parametrize("first", ["", USE_OPENCL], ids=["absent", "loaded-by-opencl"])
def test_a_runtime_that_passes_the_agent_over_is_noted(rocm, out, work, first):
    on_node = StandInNode(work / "node").enter
    python = ["/usr/bin/python3", "-c", first + LATE, rocm.folder / "hip-steps.so", "add"]
    driver = harness.WORKLOADS / "opencl-driver.so"
    job = rocm.job(*python, HSA_TOOLS_LIB="", OCL_ICD_VENDORS=driver)
    recording = harness.record(out, *job, rate=RATE, prefix=on_node)

    assert "which did not take the agent as a tool" in said(recording)
    assert recording.table("kernels") == []


@full
def test_a_node_without_a_gpu_is_normal(rocm, out):
    if os.path.exists("/dev/kfd"):
        pytest.skip("this machine has an AMD GPU")
    recording = harness.record(out, *hsa_steps(rocm), rate=RATE, status=1)

    assert "hsa_init()" in recording.result.stderr
    assert "ROCm:" not in said(recording)


@full
def test_what_cannot_be_timed_is_still_counted(rocm, out):
    steps = ["shared:10:2048", "cooperative:2:4096"]
    recording = record_hsa(rocm, out, *steps, SOFT_KFD_COOPERATIVE=1)
    columns = ["global_items", "calls", "untimed_calls", "total_ns", "timing"]

    assert sorted([row[column] for column in columns] for row in recording.table("kernels")) == [
        ["2048", 10, 10, None, "none"],
        ["4096", 2, 2, None, "none"],
    ]
    assert "cooperative launches, are counted but not timed" in said(recording)


@full
def test_a_wait_for_the_device_belongs_to_its_caller(rocm, out):
    recording = rocm.record(out, "add:1:2048000000", "sync")
    (row,) = [row for row in recording.table("gpu_waits") if row["caller"] == "step_sync"]

    assert row["device"] == DEVICE
    assert row["total_ns"] > kernel_ns(2_048_000_000) / 2


@full
def test_copies_that_hip_makes_with_kernels_have_not_failed(rocm, out):
    recording = rocm.record(out, f"copies:1:{MIB}", "sync", SOFT_KFD_NO_DMA=1)
    calls = exact_calls(recording)
    transfers = recording.table("transfers")

    assert all(kernel.startswith("__amd_rocclr_copyBuffer") for kernel, _ in calls)
    assert calls.total() + sum(row["calls"] for row in transfers) == 4
    assert not any(row["failed_calls"] for row in transfers)


def test_more_threads_than_slots_do_not_overflow_the_runtimes_proxy(rocm, out):
    assert exact_calls(record_hsa(rocm, out, "crowd:3:102400")) == {("from_module", "102400"): 240}


@full
def test_a_program_gets_every_slot_of_its_queue(rocm, out):
    assert exact_calls(record_hsa(rocm, out, "full")) == {("from_module", "1024"): 63}


@full
@pytest.mark.time_limit(120)
@pytest.mark.parametrize("variables", [{}, {"SOFT_KFD_EARLY_READ_INDEX": 1}], ids=["late", "early"])
def test_a_host_far_ahead_of_the_device_loses_nothing(rocm, out, variables):
    recording = rocm.record(out, "add:20000:51200", "threads:3000:25600", "sync", **variables)

    assert exact_calls(recording) == {
        ("vector_add", "51200"): 20000,
        ("vector_add", "25600"): 9000,
        (SCALE, "25600"): 15000,
    }


@full
def test_kernels_that_no_call_waits_for_are_timed_at_exit(rocm, out):
    assert exact_calls(rocm.record(out, "add:50:2048", "poll")) == {("vector_add", "2048"): 50}


@full
def test_a_killed_job_keeps_what_it_had_waited_for(rocm, out):
    job = rocm.job(rocm.steps, "add:50:2048", "sync", "add:1:2000000000", "kill")
    rows = harness.record(out, *job, rate=RATE, status=-signal.SIGKILL).table("kernels")

    assert [(row["calls"], row["untimed_calls"], row["total_ns"]) for row in rows] == [
        (50, 0, 50 * kernel_ns(2048)),
        (1, 1, None),
    ]


@full
def test_the_job_outlives_the_collector(rocm, out):
    job = rocm.job(rocm.steps, "add:10", "pause", "add:60000:256", "events:1:25600", "sync")
    process = harness.start_recording(out, *job, rate=RATE, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "paused\n"
    (collector,) = harness.wait_for_descendants(process.pid, "rf-collector")
    os.kill(collector, signal.SIGKILL)

    (ns,) = printed(Recording(out, harness.finish(process, stdin_text="\n")), "events")
    assert ns >= kernel_ns(25600) - 1


@full
def test_without_a_collector_the_agent_does_nothing(rocm, work):
    job = rocm.job(*hsa_steps(rocm, "launch:5"), HSA_TOOLS_LIB=AGENT, SOFT_KFD_LOG="log")
    harness.run(*job)
    packets = [line.split() for line in (work / "log").read_text().splitlines()]

    assert [has_signal for *_, items, _, _, has_signal in packets if items == "1024"] == ["0"] * 5


@full
def test_an_agent_whose_path_has_a_space(rocm, out, work):
    folder = work / 'a "b\\ c'
    folder.mkdir()
    for file in (harness.RANKFLAME, AGENT):
        shutil.copy(file, folder)
    job = rocm.job(*hsa_steps(rocm, "launch:5"))
    harness.run(*harness.record_command(out, *job, rate=RATE, program=folder / "rankflame"))

    assert exact_calls(Recording(out)) == {("from_module", "1024"): 5}


@full
def test_openmp_offload(out):
    rocm = Rocm()
    program = rocm.folder / "openmp-offload"
    if not program.exists():
        pytest.skip("it needs LLVM 14's llc and libomptarget, from 'tools/setup full'")
    job = rocm.job(program, OMP_TARGET_OFFLOAD="mandatory")
    recording = harness.record(out, *job, rate=RATE)

    ((kernel, items), calls), *others = exact_calls(recording).items()
    assert "relax" in kernel and (items, calls, others) == ("1024", 5, [])
    assert launches(recording, kernel, "main", "relax") == 5
    copied = {row["direction"]: row["bytes"] for row in recording.table("transfers")}
    assert copied["device_to_host"] == 5 * MIB <= copied["host_to_device"]
    sites = {row["function"]: row for row in recording.table("memory") if row["kind"] == "device"}
    assert sites["relax"]["allocated_bytes"] >= 5 * MIB
