"""The agent under the real Level Zero loader, over a driver whose work takes known times."""

import os
import shutil
import signal
import subprocess

import pytest

import harness
from cluster import installed
from harness import BUILD, MPIRUN, REPOSITORY, WORKLOADS

pytestmark = pytest.mark.root

STEPS = WORKLOADS / "level_zero-steps"
DRIVER = WORKLOADS / "level_zero-driver.so"
LATE = ["/usr/bin/python3", REPOSITORY / "tests/workloads/level_zero/late.py"]
AGENT = BUILD / "librankflame-agent.so"
ENTRY = BUILD / "ze-entry/libze_validation_layer.so.1"
STAND_IN = {"ZE_ENABLE_ALT_DRIVERS": DRIVER}
FIRST, SECOND = "Stand-in GPU #0", "Stand-in GPU #1"
US, MS = 1_000, 1_000_000
WAIT = 6

# By step: kernel, global and group size, calls, calls without a time, and the time of each.
KNOWN = {
    "immediate": [
        ("lengthy", "1", "1", 1, 0, 50 * MS),
        ("vector_add", "2048", "128", 100, 0, 20 * US),
        ("stencil", "64x32", "8x4", 10, 0, 100 * US),
        ("stencil", "128x32", "16x4", 5, 0, 100 * US),
    ],
    "other_launches": [
        ("cooperative", "256", "64", 1, 0, 10 * US),
        ("indirect", None, "64", 1, 0, 10 * US),
    ],
    "regular": [
        ("replayed", "256", "64", 50, 0, 30 * US),
        ("after_reset", "256", "64", 5, 0, 40 * US),
    ],
    # Nothing can come between two executions in one call.
    "back_to_back": [("piled_up", "256", "64", 24, 2, 50 * US)],
    "events": [
        ("plain_event", "64", "64", 10, 0, 60 * US),
        ("timestamp_event", "64", "64", 10, 0, 70 * US),
        ("shared_event", "64", "64", 10, 10, None),
    ],
    "device_resets": [
        ("first_link", "64", "64", 10, 0, 90 * US),
        ("second_link", "64", "64", 10, 0, 110 * US),
    ],
    "reused_event": [
        ("overwritten", "64", "64", 1, 1, None),
        ("overwriting", "64", "64", 1, 0, 130 * US),
    ],
    "counters": [
        ("pooled_counter", "64", "64", 10, 0, 150 * US),
        ("lone_counter", "64", "64", 10, 0, 150 * US),
        ("timed_counter", "64", "64", 10, 9, 150 * US),
        ("listed_counter", "64", "64", 3, 0, 160 * US),
    ],
    "transfers": [],
    "threads": [("threaded", "32", "32", 2000, 0, 10 * US)],
    "leave": [("unawaited", "1", "1", 1, 0, 10 * US), ("unfinished", "1", "1", 1, 1, None)],
}


def record(out, *command, env=None, **options):
    return harness.record(out, *command, rate=199, env=STAND_IN | (env or {}), **options)


def kernels(recording, *selection):
    """As in KNOWN. Every call of a row took the same time, to the nanosecond."""
    rows = [row for row in recording.table("kernels", *selection) if row["calls"]]
    columns = ["kernel", "global_items", "group_items", "calls", "untimed_calls", "min_ns"]
    assert all(row["min_ns"] == row["max_ns"] for row in rows), rows
    return {tuple(row[column] for column in columns) for row in rows}


def known(*steps):
    return {row for step in steps for row in KNOWN[step]}


def summary(recording):
    return " ".join(recording.summary().split())


@pytest.fixture(scope="module")
def everything(scratch):
    return record(scratch() / "out", STEPS, *KNOWN)


def test_every_launch_is_counted_named_sized_and_timed(everything):
    assert kernels(everything) == known(*KNOWN)
    refused = {row["kernel"]: row["failed_calls"] for row in everything.table("kernels")}
    assert refused["never_run"] == 1 and sum(refused.values()) == 2
    assert "for other processes" in summary(everything)


def test_the_program_reads_its_own_events_as_ever(everything):
    bare = harness.run(STEPS, *KNOWN, env=STAND_IN)
    assert everything.result.stdout == bare.stdout == f"ticks {10 * 1344}\nticks 2880\n"
    assert "stand-in" not in everything.result.stderr.replace("Stand-in", "")


def test_a_kernel_waits_for_those_before_it(everything):
    rows = {row["kernel"]: row for row in everything.table("kernels") if row["calls"]}
    # The executions of piled_up were all submitted before the first could start.
    assert rows["piled_up"]["queued_ns"] >= 0.5 * sum(range(22)) * 50 * US


def test_stacks_end_in_the_program(everything):
    stacks = everything.stacks("--metric", "gpu")
    for kernel, callers, microseconds in [
        ("vector_add", ("main", "immediate"), 100 * 20),
        # The first execution of a list is laid to the code that filled it.
        ("replayed", ("regular", "record_list"), 2 * 30),
        ("replayed", ("main", "regular"), 48 * 30),
    ]:
        own = stacks.through(f"{kernel}_[g]")
        assert not own.truncated().entries
        # Whether the loader leaves a frame depends on how it was compiled.
        assert sum(
            seconds
            for frames, seconds in own.entries
            if tuple(name for name in frames if not name.startswith("ze"))[-3:-1] == callers
        ) == pytest.approx(microseconds / 1e6)


def test_devices_have_addresses_and_queues_have_numbers(everything):
    places = "SELECT DISTINCT device, address FROM gpu_operations WHERE direction IS NOT 'wait'"
    assert set(everything.sql(places)) == {(FIRST, "0000:3a:00.0"), (SECOND, "0000:9b:00.0")}
    query = """SELECT DISTINCT g.queue FROM gpu_operations g JOIN locations l ON l.id = g.location
        JOIN functions f ON f.id = l.function WHERE f.name = ?"""
    assert everything.sql(query, "replayed") == [(1,)]
    assert set(everything.sql(query, "first_link")) == {(1,), (2,)}


def test_transfers_have_directions_bytes_and_times(everything):
    rows = everything.table("transfers")
    assert {row["direction"]: (row["calls"], row["bytes"]) for row in rows} == {
        "host_to_device": (2, 1_040_000),
        "device_to_device": (1, 500_000),
        "device_to_host": (1, 200_000),
        "shared_copy": (1, 100_000),
        "fill": (1, 300_000),
    }
    for row in rows:
        assert row["total_ns"] == pytest.approx(row["bytes"] / 10, rel=0.01)


def test_device_memory_is_under_the_code_that_asked_for_it(everything):
    rows = [row for row in everything.table("memory") if row["kind"] == "device"]
    assert {row["function"]: (row["peak_bytes"], row["live_bytes"]) for row in rows} == {
        "allocate_field": (2_000_000, 0),
        "transfers": (100_000, 0),
    }


def test_the_host_waits_in_the_calls_that_block(everything):
    query = f"""SELECT f.name, g.device, sum(t.count) FROM totals t JOIN stacks s ON s.id = t.stack
        JOIN gpu_operations g ON g.location = s.location JOIN locations l ON l.id = s.location
        JOIN functions f ON f.id = l.function WHERE t.metric = {WAIT} GROUP BY 1, 2"""
    assert set(everything.sql(query)) == {
        ("zeCommandQueueSynchronize", SECOND, 26),
        ("zeCommandQueueSynchronize", FIRST, 5),
        ("zeFenceHostSynchronize", SECOND, 5),
        ("zeEventHostSynchronize", FIRST, 33),
        ("zeEventHostSynchronize", "", 13),
        ("zeCommandListAppendLaunchCooperativeKernel", FIRST, 1),
        ("zeCommandListAppendLaunchKernelIndirect", FIRST, 1),
    }


@pytest.mark.full
@pytest.mark.parametrize("clock", ["nanoseconds", "old"])
def test_a_driver_may_give_a_tick_in_nanoseconds(out, clock):
    recording = record(out, STEPS, "immediate", env={"STAND_IN_CLOCK": clock})
    assert kernels(recording) == known("immediate")


@pytest.mark.full
def test_a_kernel_that_outlasts_a_turn_of_the_counter_has_no_time(out):
    recording = record(out, STEPS, "immediate", env={"STAND_IN_BITS": 19})  # 27 ms
    assert ("lengthy", "1", "1", 1, 1, None) in kernels(recording)


@pytest.mark.full
def test_a_clock_that_cannot_be_read_leaves_counts(out):
    recording = record(out, STEPS, "regular", env={"STAND_IN_CLOCK": "broken"})
    assert {(row[0], *row[3:]) for row in kernels(recording)} == {
        ("replayed", 50, 50, None),
        ("after_reset", 5, 5, None),
    }
    assert "no usable timerResolution" in summary(recording)


def test_python_may_load_it_late(out):
    recording = record(out, *LATE, "zeInit")
    assert kernels(recording) == {("from_python", "512", "64", 20, 0, 40 * US)}
    assert not recording.stacks("--metric", "gpu").truncated().entries


@pytest.mark.full
def test_two_drivers_and_the_users_own_checks(out, work):
    """With two, the loader wraps every handle. Only the real layer refuses a NULL pointer."""
    shutil.copy(DRIVER, work / "second.so")
    environment = {
        "ZE_ENABLE_ALT_DRIVERS": f"{DRIVER},{work}/second.so",
        "ZE_ENABLE_PARAMETER_VALIDATION": 1,
    }
    steps = ["regular", "device_resets", "back_to_back"]
    recording = record(out, STEPS, "checked", *steps, env=environment)
    assert kernels(recording) == known(*steps)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"STAND_IN_FUTURE": 1}, "its driver has version 2.0 and only 1.x is known"),
        ({"ZE_ENABLE_TRACING_LAYER": 0}, "the loader would not trace it"),
    ],
)
def test_what_cannot_be_traced_runs_and_is_called_unseen(out, environment, message):
    recording = record(out, STEPS, "regular", env=environment)
    assert recording.result.stdout == "done\n" and not recording.table("kernels")
    assert message in summary(recording)


def test_a_loader_of_an_unknown_version_keeps_its_table(out):
    script = f"""if True:
        import ctypes
        table = (ctypes.c_uint64 * 2)(11, 22)
        print(ctypes.CDLL("{ENTRY}").zeGetGlobalProcAddrTable(2 << 16, table), *table)"""
    recording = record(out, "/usr/bin/python3", "-c", script)
    assert recording.result.stdout == "0 11 22\n"
    assert "its loader has version 2.0" in summary(recording)


@pytest.mark.full
def test_a_job_that_hides_the_agent_notices_nothing(out, work):
    """As in a container: the variables come through, and the files do not."""
    shutil.copy(DRIVER, work / "libze_intel_gpu.so.1")
    hidden = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", ENTRY.parent]
    recording = harness.record(
        out, *hidden, "sh", "-c", '"$0" regular 2>&1', STEPS, env={"LD_LIBRARY_PATH": work}
    )
    assert recording.result.stdout == "done\n"
    assert "loaded Level Zero without the agent" in summary(recording)


def test_other_programs_load_nothing(out):
    script = 'echo "${LD_PRELOAD-nothing} ${LD_AUDIT-nothing}"; cat /proc/self/maps'
    recording = harness.record(out, "sh", "-c", script, env={"LD_LIBRARY_PATH": "/opt/own"})
    assert recording.result.stdout.startswith("nothing nothing\n")
    assert str(BUILD) not in recording.result.stdout
    assert [path.name for path in ENTRY.parent.iterdir()] == [ENTRY.name]


@pytest.mark.full
def test_the_job_outlives_its_collector(out):
    steps = ["regular", "pause", "regular", "device_resets", "back_to_back"]
    process = harness.start_recording(out, STEPS, *steps, env=STAND_IN, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "paused\n"
    (collector,) = harness.wait_for_descendants(process.pid, "rf-collector")
    os.kill(collector, signal.SIGKILL)
    assert harness.finish(process, stdin_text="\n").stdout == "done\n"


@pytest.mark.full
def test_each_rank_has_its_own_table(out):
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, STEPS, "immediate", "regular")
    for rank in 0, 1:
        assert kernels(recording, "--ranks", rank) == known("immediate", "regular")


@pytest.mark.full
def test_the_agents_memory_is_sound(out, work):
    # The walker asks the kernel whether the stack's last page is mapped, and reads none of it.
    (work / "known").write_text("{\nstack\nMemcheck:Param\nmsync(start)\nfun:syscall\n}\n")
    checked = ["valgrind", "-q", "--error-exitcode=9", "--undef-value-errors=no"]
    checked.append(f"--suppressions={work}/known")
    steps = [step for step in KNOWN if step != "threads"]
    recording = record(out, *checked, STEPS, *steps)
    assert {row[:4] for row in kernels(recording)} == {row[:4] for row in known(*steps)}


@pytest.fixture
def new_loader():
    """Its DT_RPATH comes before LD_LIBRARY_PATH, which is what the preloaded agent cures."""
    return {"LD_LIBRARY_PATH": installed("level-zero") / "lib", "LD_PRELOAD": AGENT}


@pytest.mark.full
def test_under_a_new_loader(out, new_loader):
    recording = record(out, STEPS, "newer_calls", *KNOWN, env=new_loader)
    assert kernels(recording) == known(*KNOWN) | {
        ("core_counter", "64", "64", 10, 0, 150 * US),
        ("appended", "256", "64", 6, 0, 170 * US),
        ("Rounded", "1056", "32", 1, 0, 5 * MS),
    }
    assert [row["range_items"] for row in recording.table("kernels") if row["range_items"]] == [
        "1031"
    ]


@pytest.mark.full
def test_a_new_loader_may_be_started_the_new_way(out, new_loader):
    recording = record(out, *LATE, "zeInitDrivers", env=new_loader)
    assert kernels(recording) == {("from_python", "512", "64", 20, 0, 40 * US)}


@pytest.mark.full
def test_a_loader_that_finds_its_own_layer_is_called_unseen(out, work):
    shutil.copy(DRIVER, work / "libze_intel_gpu.so.1")
    environment = {"LD_LIBRARY_PATH": f"{installed('level-zero')}/lib:{work}"}
    recording = harness.record(out, STEPS, "regular", env=environment)
    assert recording.result.stdout == "done\n" and not recording.table("kernels")
    assert "add librankflame-agent.so to LD_PRELOAD" in summary(recording)
