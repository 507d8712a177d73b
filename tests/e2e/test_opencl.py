"""The agent on PoCL: exact launches, true times, whole stacks, and a job that cannot tell."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import uuid
from collections import Counter

import pytest

import harness
from harness import MPIRUN, WORKLOADS, Recording

AGENT = harness.BUILD / "librankflame-agent.so"
LAYER = WORKLOADS / "opencl-layer.so"
LIFECYCLE = WORKLOADS / "opencl-lifecycle"
QUERIES = WORKLOADS / "opencl-queries"
RATE = 199
# What the step `launch` of opencl-lifecycle makes, and more than the agent's ring holds.
LAUNCHES = 100
FLOOD = 60_000

root = pytest.mark.root


@pytest.fixture(scope="module")
def pocl(scratch):
    """The environment for PoCL, in which it compiles each kernel once for all tests."""
    return {"POCL_CACHE_DIR": scratch(), "POCL_WORK_GROUP_SPECIALIZATION": 0, "HOME": scratch()}


@pytest.fixture
def record(out, pocl):
    def run(*command, env=None, **options):
        return harness.record(out, *command, rate=RATE, env=pocl | (env or {}), **options)

    return run


@contextlib.contextmanager
def paused_job(out, pocl, *steps):
    """Records opencl-lifecycle, and gives the process once that has reached its first pause."""
    process = harness.start_recording(
        out, LIFECYCLE, *steps, rate=RATE, env=pocl, stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == "paused\n"
    yield process
    assert harness.finish(process, stdin_text="\n").stdout == "done\n"


def resume_until_next_pause(process):
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "paused\n"


def collector_of(process):
    (collector,) = harness.wait_for_descendants(process.pid, "rf-collector")
    return collector


def calls(recording):
    """By kernel: how many launches there were, and how many of them have a time."""
    made, timed = Counter(), Counter()
    for row in recording.table("kernels"):
        made[row["kernel"]] += row["calls"]
        timed[row["kernel"]] += row["calls"] - row["untimed_calls"]
    return {kernel: (made[kernel], timed[kernel]) for kernel in made}


def losses(recording):
    query = "SELECT cause, sum(count) FROM losses WHERE cause LIKE 'gpu%' GROUP BY cause"
    return dict(recording.sql(query))


def launch_stacks(recording, kernel):
    return recording.stacks("--metric", "gpu").through(f"{kernel}_[g]")


def assert_launched_from(recording, kernel, *callers):
    """All of the kernel's stacks are whole and end in these callers, with no frame of the agent."""
    stacks = launch_stacks(recording, kernel)
    assert stacks.entries
    assert not stacks.truncated().entries, stacks
    for frames, _ in stacks.entries:
        # Whether the loader leaves a frame depends on how it was compiled.
        own = tuple(name for name in frames if not name.startswith("clEnqueue") or "[g]" in name)
        assert own[-len(callers) - 1 :] == (*callers, f"{kernel}_[g]"), stacks


@root
def test_sizes_are_as_passed_and_identical_devices_stay_apart(record):
    recording = record(WORKLOADS / "opencl-shapes", env={"POCL_DEVICES": "pthread pthread"})
    rows = recording.table("kernels")

    first, second = sorted({row["device"] for row in rows})
    assert first.endswith(" #0") and second == first.replace(" #0", " #1")
    shapes = [
        ("brief", "2048", "256"),
        ("brief", "64x32", "8x4"),
        ("brief", "16x8x4", "4x2x1"),
        ("brief", "2048", "runtime's choice"),
        ("other", "1", "1"),
    ]
    columns = ["device", "calls", "kernel", "global_items", "group_items"]
    assert sorted(tuple(row[column] for column in columns) for row in rows) == sorted(
        (device, count, *shape) for device, count in [(first, 1), (second, 2)] for shape in shapes
    )
    assert "work-items" in harness.rankflame("report", "--table", "kernels", "out").stdout
    assert_launched_from(recording, "brief", "main", "launch_shape")


@root
@pytest.mark.parametrize("queues", ["profiled", "plain"])
def test_every_launch_is_counted_named_and_timed(record, queues):
    recording = record(WORKLOADS / "opencl-launches", queues)
    rows = recording.table("kernels")
    ran = {row["kernel"]: row for row in rows if row["calls"]}

    assert {name: row["calls"] for name, row in ran.items()} == {
        "brief": 1000,
        "lengthy": 10,
        "gated": 1,
        "other": 3,
        "third": 3,
    }
    assert {(row["timing"], row["untimed_calls"], row["failed_calls"]) for row in ran.values()} == {
        ("device", 0, 0)
    }
    assert ran["gated"]["queued_ns"] >= 0.99e9 > ran["gated"]["total_ns"]
    assert ran["lengthy"]["min_ns"] > 100 * ran["brief"]["min_ns"]

    true_times = [line.split() for line in recording.result.stdout.splitlines()]
    assert len(true_times) == (2 if queues == "profiled" else 0)
    for kernel, *times in true_times:
        columns = ["total_ns", "min_ns", "max_ns", "queued_ns"]
        assert [ran[kernel][column] for column in columns] == [int(time) for time in times]

    failed = [row for row in rows if not row["calls"]]
    assert {(row["kernel"], row["global_items"], row["failed_calls"]) for row in failed} == {
        ("brief", "1048576", 1),
        ("long_" * 128, None, 1),
        ("[unknown]", "1048576", 1),
    }
    assert {(row["total_ns"], row["queued_ns"], row["timing"]) for row in failed} == {
        (None, None, "none")
    }

    for kernel in ["brief", "lengthy"]:
        assert_launched_from(recording, kernel, "main", f"launch_{kernel}")
    lengthy_s = ran["lengthy"]["total_ns"] / 1e9
    assert launch_stacks(recording, "lengthy").seconds == pytest.approx(lengthy_s, abs=1e-5)
    assert losses(recording) == {}


@root
def test_transfers_have_their_direction_and_bytes(record):
    recording = record(WORKLOADS / "opencl-transfers")
    made, moved = Counter(), Counter()
    for line in recording.result.stdout.splitlines():
        _, direction, size = line.split()
        made[direction] += 1
        moved[direction] += int(size)

    rows = {row["direction"]: row for row in recording.table("transfers")}
    assert {direction: row["calls"] for direction, row in rows.items()} == made
    assert {direction: row["bytes"] for direction, row in rows.items()} == moved
    assert {(row["timing"], row["untimed_calls"]) for row in rows.values()} == {("device", 0)}
    assert [direction for direction, row in rows.items() if row["failed_calls"]] == [
        "device_to_host"
    ]
    assert recording.table("kernels") == []


@root
def test_the_program_cannot_tell(record, pocl):
    bare = harness.run(QUERIES, env=pocl).stdout
    recording = record(QUERIES)

    assert recording.result.stdout == bare
    assert "profiling -7 with none" in bare and "profiling 0 with a time" in bare
    assert calls(recording) == {"brief": (14, 14)}


@pytest.mark.parametrize("collector", ["unset", "gone", "deaf", "overlong"])
def test_the_agent_is_harmless_without_a_collector(pocl, collector):
    name = f"rankflame-test-{uuid.uuid4()}" * (4 if collector == "overlong" else 1)
    loaded = pocl | {"OPENCL_LAYERS": AGENT}
    if collector != "unset":
        loaded["RANKFLAME_COLLECTOR"] = name

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        if collector == "deaf":
            listener.bind(f"\0{name}")
            listener.listen()
        result = harness.run(QUERIES, env=loaded)

    assert (result.stdout, result.stderr) == (harness.run(QUERIES, env=pocl).stdout, "")


@root
@pytest.mark.parametrize(("listener_uid", "is_greeted"), [(0, True), (harness.NOBODY, False)])
def test_the_agent_sends_nothing_to_another_users_socket(pocl, listener_uid, is_greeted):
    name = f"rankflame-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0{name}")
        os.seteuid(listener_uid)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        loaded = pocl | {"OPENCL_LAYERS": AGENT, "RANKFLAME_COLLECTOR": name}
        harness.run(LIFECYCLE, "platform", env=loaded)
        with listener.accept()[0] as connection:
            assert bool(connection.recv(100)) == is_greeted


@root
def test_a_process_outside_the_job_is_not_recorded(out, pocl):
    job = ["sh", "-c", 'echo "$RANKFLAME_COLLECTOR"; read line']
    process = harness.start_recording(out, *job, rate=RATE, stdin=subprocess.PIPE)
    loaded = {"OPENCL_LAYERS": AGENT, "RANKFLAME_COLLECTOR": process.stdout.readline().strip()}
    harness.run(LIFECYCLE, "start", "launch", "finish", env=pocl | loaded)
    harness.finish(process, stdin_text="\n")

    assert calls(Recording(out)) == {}


@root
def test_a_users_own_layer_is_kept_also_across_exec(record):
    steps = ["start", "launch", "finish"]
    recording = record(LIFECYCLE, *steps, "exec", *steps, env={"OPENCL_LAYERS": LAYER})

    assert recording.result.stdout == "." * 2 * LAUNCHES + "done\n"
    assert calls(recording) == {"brief": (2 * LAUNCHES, 2 * LAUNCHES)}
    assert_launched_from(recording, "brief", "main", "launch_some")


@root
@pytest.mark.parametrize("ending", ["finish die", "wait die", "read die", "poll"])
def test_times_do_not_depend_on_the_drivers_callbacks(record, ending):
    recording = record(
        *[LIFECYCLE, "start", "stuck", "launch", *ending.split()],
        env={"OPENCL_LAYERS": LAYER, "LAYER_FAULT": "no-callbacks"},
        status=-signal.SIGKILL if "die" in ending else 0,
    )

    assert calls(recording) == {"brief": (LAUNCHES, LAUNCHES), "gated": (1, 0)}


@root
@pytest.mark.parametrize("fault", ["no-profiling", "bad-clock"])
def test_times_that_were_not_measured_are_left_out(record, fault):
    environment = {"OPENCL_LAYERS": LAYER, "LAYER_FAULT": fault}
    (row,) = record(LIFECYCLE, "start", "launch", "finish", env=environment).table("kernels")

    assert (row["calls"], row["timing"], row["total_ns"]) == (LAUNCHES, "none", None)


@root
def test_threads_launch_side_by_side(record):
    recording = record(LIFECYCLE, "start", "threads")

    assert calls(recording) == {"brief": (4 * LAUNCHES, 4 * LAUNCHES)}
    assert_launched_from(recording, "brief", "launch_in_thread")
    assert recording.sql("SELECT count(*) FROM threads WHERE name = 'launcher'") == [(4,)]


@root
@pytest.mark.parametrize("stack_limit", ["8192", "unlimited"])
def test_a_coroutines_stack_is_not_read(record, stack_limit):
    limited = ["sh", "-c", f'ulimit -s {stack_limit} && exec "$@"', "sh"]
    recording = record(*limited, LIFECYCLE, "start", "coroutine", "launch", "finish")

    assert calls(recording) == {"brief": (2 * LAUNCHES, 2 * LAUNCHES)}
    stacks = launch_stacks(recording, "brief")
    assert stacks.truncated().entries and not stacks.truncated().through("main").entries
    assert stacks.complete().through("main", "launch_some").entries


@root
@pytest.mark.parametrize(("depth", "is_whole"), [(400, True), (1000, False)])
def test_deep_stacks_are_whole_up_to_the_limit(record, depth, is_whole):
    recording = record(LIFECYCLE, "start", "deep", depth, "finish")

    ((frames, _),) = launch_stacks(recording, "brief").entries
    assert (frames[0] != "[truncated]", "main" in frames) == (is_whole, is_whole)
    assert frames.count("descend") == depth if is_whole else frames.count("descend") > 500


@root
def test_a_forked_child_gets_a_channel_of_its_own(record):
    # Only this device of PoCL, which has no threads, survives a fork.
    steps = ["start", "launch", "finish", "fork", "launch", "finish"]
    recording = record(LIFECYCLE, *steps, env={"POCL_DEVICES": "basic"})

    assert calls(recording) == {"brief": (2 * LAUNCHES,) * 2, "other": (LAUNCHES,) * 2}
    assert len({row["pid"] for row in recording.table("kernels")}) == 2
    assert_launched_from(recording, "other", "main", "launch_in_child", "launch_some")


@root
def test_a_fork_during_a_launch_leaves_the_child_able_to_load_libraries(record):
    (row,) = record(WORKLOADS / "opencl-forking").table("kernels")
    assert row["calls"] == 2


@root
def test_an_agent_that_cannot_reach_the_collector_is_reported(record):
    summary = record("unshare", "--net", LIFECYCLE, "start", "launch", "finish").summary()
    assert "could not reach the collector" in " ".join(summary.split())


@root
def test_the_program_may_take_the_agents_descriptor(record):
    steps = ["platform", "take-descriptors", "start", "flood", 10_000, "check-descriptors"]
    recording = record(LIFECYCLE, *steps)

    assert calls(recording) == {"brief": (10_000, 10_000)}
    assert_launched_from(recording, "brief", "main", "flood")


@root
def test_the_program_may_close_and_reopen_the_loader(record):
    (row,) = record(WORKLOADS / "opencl-unloading").table("transfers")

    assert (row["calls"], row["bytes"], row["untimed_calls"]) == (3, 3000, 0)


@root
def test_a_small_file_size_limit_raises_no_signal(record):
    recording = record("prlimit", "--fsize=1000000", LIFECYCLE, "platform")

    assert recording.result.stdout == "done\n"


@root
def test_a_stopped_collector_never_holds_the_job_up_and_counts_what_it_missed(out, pocl):
    with paused_job(out, pocl, "start", "pause", "flood", FLOOD, "pause") as process:
        collector = collector_of(process)
        os.kill(collector, signal.SIGSTOP)
        resume_until_next_pause(process)
        os.kill(collector, signal.SIGCONT)

    recording = Recording(out)
    ((made, timed),) = calls(recording).values()
    assert 20_000 < timed <= made < FLOOD
    # The job waits after each hundred launches.
    ((waits,),) = recording.sql("SELECT sum(count) FROM totals WHERE metric = 6")
    missed = FLOOD - timed + FLOOD // 100 - waits
    assert losses(recording) == {"gpu_channel_full": missed}
    assert re.search(rf"{missed:,} GPU events", recording.summary())


@root
def test_a_process_that_came_and_went_while_the_collector_was_stopped_is_recorded(out, pocl):
    script = 'echo paused; read line; "$0" start launch finish >/dev/null; echo paused; read line'
    process = harness.start_recording(
        out, "sh", "-c", script, LIFECYCLE, rate=RATE, env=pocl, stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == "paused\n"
    os.kill(collector_of(process), signal.SIGSTOP)
    resume_until_next_pause(process)
    os.kill(collector_of(process), signal.SIGCONT)
    harness.finish(process, stdin_text="\n")

    assert calls(Recording(out)) == {"brief": (LAUNCHES, LAUNCHES)}
    assert_launched_from(Recording(out), "brief", "main", "launch_some")


@root
def test_the_job_outlives_a_killed_collector(out, pocl):
    with paused_job(out, pocl, "start", "pause", "flood", FLOOD, "pause") as process:
        os.kill(collector_of(process), signal.SIGKILL)
        resume_until_next_pause(process)


@root
def test_a_ring_that_was_written_over_is_reported(record):
    recording = record(LIFECYCLE, "start", "launch", "finish", "scribble", "launch", "finish")

    assert calls(recording) == {"brief": (LAUNCHES, LAUNCHES)}
    assert losses(recording) == {"gpu_channel_damaged": 1}


@root
def test_in_mount_and_pid_namespaces_with_private_copies(record, work):
    """Outside, the same path holds another program."""
    (work / "private").mkdir()
    shutil.copy(QUERIES, work / "private" / "program")
    loader = re.search(r"=> (\S+libOpenCL\S+)", harness.run("ldd", LIFECYCLE).stdout)[1]
    script = f"""mount -t tmpfs none private && cp {LIFECYCLE} private/program &&
        cp {loader} private && LD_LIBRARY_PATH=$PWD/private private/program start flood 10000"""
    recording = record("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script)

    assert calls(recording) == {"brief": (10_000, 10_000)}
    assert_launched_from(recording, "brief", "main", "flood")


@root
def test_in_a_rootless_container_under_sudo(out, pocl, public_build, scratch):
    """There root has no uid, so the agent must know the collector by its own user's."""
    if harness.run(*harness.AS_NOBODY, "unshare", "--user", "true", status=None).returncode:
        pytest.skip("this kernel allows no unprivileged user namespaces")
    job = ["unshare", "--map-user=1000", public_build / "workloads" / LIFECYCLE.name]
    line = harness.record_command(
        out, *job, "start", "launch", "finish", rate=RATE, program=public_build / "rankflame"
    )
    harness.run(*line, env=pocl | harness.UNDER_SUDO_FROM_NOBODY | {"POCL_CACHE_DIR": scratch()})

    assert calls(Recording(out)) == {"brief": (LAUNCHES, LAUNCHES)}


@root
def test_pyopencl_under_mpi(record, out):
    job = harness.REPOSITORY / "tests" / "workloads" / "opencl" / "job.py"
    recording = record(*MPIRUN["openmpi"], "-n", 2, "/usr/bin/python3", job)

    assert recording.result.stdout == "60\n"
    columns = ["rank", "kernel", "global_items", "group_items", "calls", "untimed_calls"]
    assert [[row[column] for column in columns] for row in recording.table("kernels")] == [
        [0, "scale", "65536", "64", 20, 0],
        [1, "scale", "65536", "64", 40, 0],
    ]
    transfers = recording.table("transfers")
    assert sorted((row["rank"], row["direction"], row["bytes"]) for row in transfers) == [
        (rank, direction, 4 * 65536)
        for rank in (0, 1)
        for direction in ("device_to_host", "host_to_device")
    ]
    for frames, _ in launch_stacks(recording, "scale").entries:
        assert "Py_BytesMain" in frames and frames.count("_PyEval_EvalFrameDefault") > 30, frames
    assert all(row["gpu_s"] > 0 for row in recording.ranks())
    assert ",scale,65536,64,40," in (out / "ranks" / "0001" / "kernels.csv").read_text()
    assert "scale" in recording.result.stderr


@root
def test_waits_queues_and_addresses(record):
    recording = record(WORKLOADS / "opencl-waits", env={"OPENCL_LAYERS": LAYER})
    query = """SELECT f.name, t.count, g.queue, g.address, g.device FROM totals t
        JOIN stacks s ON s.id = t.stack JOIN gpu_operations g ON g.location = s.location
        JOIN locations l ON l.id = s.location JOIN functions f ON f.id = l.function
        WHERE t.metric = ? ORDER BY 1"""
    transfers, waits = recording.sql(query, 2), recording.sql(query, 6)

    assert [row[:4] for row in transfers] == [
        ("clEnqueueReadBuffer", 1, 2, "0001:c1:02.3"),
        ("clEnqueueWriteBuffer", 1, 2, "0001:c1:02.3"),
    ]
    assert [(name, count, device) for name, count, _, _, device in waits] == [
        (name, 1, transfers[0][-1])
        for name in ("clEnqueueReadBuffer", "clFinish", "clWaitForEvents")
    ]
