"""Probes on AMD's doorbells: exact counts, names that are never wrong, and sampled times."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import attaching
import harness
from harness import AS_NOBODY, MPIRUN, REPOSITORY, WORKLOADS, Recording, finish, run, wait_for
from rocm import Rocm, kernel_ns, rocm_fixture  # noqa: F401

root = pytest.mark.root
full = pytest.mark.full

STAND_IN = WORKLOADS / "doorbell/steps"
PROBED = [
    "hsa_signal_store_screlease",
    "hsa_signal_store_relaxed",
    "hsa_queue_destroy",
    "hsa_executable_destroy",
]
ALL_PROBES = f"probes:{len(PROBED)}"
BREAKPOINT = b"\xcc"
BIAS = 0x10000000
SCALE = "physics::scale<float, 3>"
# On an overloaded machine, looks come late. `make bench` holds the shares to 5 points.
SHARE_TOLERANCE = 0.15


@functools.cache
def symbols(path):
    lines = run("readelf", "-W", "--dyn-syms", path).stdout.splitlines()
    fields = [line.split() for line in lines if re.match(r" *\d+:", line)]
    return {each[7].partition("@")[0]: int(each[1], 16) for each in fields if len(each) > 7}


def breakpoints(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    start, path = re.search(r"^(\w+)-.* (/\S*libhsa-runtime64\S*)$", maps, re.M).groups()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        places = (int(start, 16) + symbols(path)[name] for name in PROBED)
        return sum(memory.seek(place) and memory.read(1) == BREAKPOINT for place in places)


def start_paused(*command, **options):
    job = harness.start(*command, stdin=subprocess.PIPE, **options)
    await_pause(job)
    return job


def await_pause(job):
    assert job.stdout.readline() == "paused\n"


def resume(job):
    print(file=job.stdin, flush=True)


def attach(out, job, **options):
    recorder = attaching.attach(out, "--pid", job.pid, **options)
    wait_for(lambda: breakpoints(job.pid) == len(PROBED))
    return recorder


@contextlib.contextmanager
def collector_stopped(recorder):
    (collector,) = harness.wait_for_descendants(recorder.pid, "rf-collector")
    os.kill(collector, signal.SIGSTOP)
    wait_for(lambda: harness.process_status(collector)["State"][0] == "T")
    yield
    os.kill(collector, signal.SIGCONT)


def record_rest(out, job, **options):
    """Attaches to a paused job, and lets it run to its end. printed is its output."""
    recorder = attach(out, job, **options)
    printed = finish(job, stdin_text="\n").stdout
    recording = Recording(out, finish(recorder))
    recording.printed = printed
    return recording


def record_stand_in(out, *steps, **options):
    return record_rest(out, start_paused(STAND_IN, "pause", *steps), **options)


def calls(rows, *columns):
    counted = Counter()
    for row in rows:
        counted[tuple(row[name] for name in columns) if columns else row["kernel"]] += row["calls"]
    return counted


def await_calls(table, count):
    """table reads the kernels of a recording in progress."""
    wait_for(lambda: calls(table()).total() == count)


def live_kernels(out):
    words = ["report", "--table", "kernels", "--format", "json", out]
    return json.loads(harness.rankflame(*words, status=None).stdout or "[]")


def launches(recording, *path):
    stacks = recording.stacks("--metric", "launches")
    return round((stacks.through(*path) if path else stacks).seconds * 1e6)


def summary(recording):
    return " ".join(recording.summary().split())


def assert_times(rows, truth):
    """truth has the nanoseconds of each size."""
    seen = {int(row["global_items"]): row["total_ns"] or 0 for row in rows}
    total = sum(truth.values())
    assert seen.keys() == truth.keys()
    assert all(abs(seen[size] - truth[size]) <= SHARE_TOLERANCE * total for size in truth), (
        seen,
        truth,
    )
    assert {row["timing"] for row in rows if row["total_ns"]} == {"sampled"}
    assert {(row["min_ns"], row["max_ns"]) for row in rows} == {(None, None)}


def times_printed(text):
    truth = Counter()
    for size, time in re.findall(r"ran (\d+) (\d+)", text):
        truth[int(size)] += int(time)
    return truth


class CodeObject:
    """A copy of the tests' code object, whose one kernel has a name of eleven letters."""

    def __init__(self, folder, name="from_module"):
        source = Rocm().folder / "hip-module.hsaco"
        self.path = folder / f"{name}.hsaco"
        self.path.write_bytes(source.read_bytes().replace(b"from_module", name.encode()))
        self.offset = symbols(source)["from_module.kd"]

    def kernel(self, bias=BIAS):
        return bias + self.offset

    def step(self, way, bias=BIAS):
        return f"{way}:{bias}:{self.path}"


@root
def test_a_stripped_hip_job_has_exact_counts_names_sizes_and_stacks(rocm, work, out):
    stripped = work / "stripped"
    run("strip", "-o", stripped, rocm.steps)
    steps = ["add:300:2048", "scale:200", "shapes", "graph:7", "markers:5", "threads:100", "sync"]
    job = start_paused(*rocm.job(stripped, "add", "sync", "pause", *steps))
    recording = record_rest(out, job)
    rows = recording.table("kernels")
    assert calls(rows, "kernel", "global_items", "group_items") == {
        ("vector_add", "2048", "256"): 300,
        ("vector_add", "1024", "256"): 300,
        ("vector_add", "64x32", "16x4"): 1,
        ("vector_add", "8x1x6", "4x1x2"): 1,
        (SCALE, "1024", "256"): 700,
        ("in_graph", "1024", "256"): 70,
    }
    assert {row["occupancy_pct"] for row in rows if row["group_items"] == "256"} == {100}
    whole = recording.stacks("--metric", "launches").complete()
    assert "__libc_start_main" in whole.through("in_graph_[g]").names
    assert "start_thread" in whole.through("vector_add_[g]").names
    assert "times of AMD kernels are estimates: a thread" in summary(recording)


@root
@pytest.mark.parametrize("when", ["late", pytest.param("early", marks=full)])
def test_times_are_estimated_from_the_queue(rocm, out, when):
    sizes = {100_000_000: 2, 200_000_000: 3, 256: 100}
    steps = [f"add:{count}:{size}" for size, count in sizes.items()]
    device = {"SOFT_KFD_EARLY_READ_INDEX": 1} if when == "early" else {}
    job = start_paused(*rocm.job(rocm.steps, "add", "sync", "pause", *steps, "poll", **device))
    recording = record_rest(out, job, env={"RANKFLAME_AMD_READ_INDEX": when})
    truth = {size: count * kernel_ns(size) for size, count in sizes.items()}
    assert_times(recording.table("kernels"), truth)
    stacks = recording.stacks("--metric", "gpu")
    assert stacks.through("main", "run_step", "step_add").seconds == stacks.seconds > 0


@root
def test_each_packet_is_counted_once_for_the_ring_that_owns_it(work, out):
    code = CodeObject(work)

    def kernels(size, *slots):
        return [f"kernel:{slot}:{code.kernel()}:{size}" for slot in slots]

    steps = [
        *(code.step("load", BIAS * i) for i in (*range(70, 1, -1), 1, 71)),
        *(*kernels(1, 0, 1), *kernels(2, 2), "a:2"),  # two were queued before the probes came
        *(*kernels(3, 3, 4, 5), "barrier:6", "a:6", "a:6"),  # one ring for several, and again
        *(*kernels(4, 7, 8), *kernels(5, 10), "b:10"),  # b rings while a writes 7 to 9,
        *(*kernels(4, 9), "finish:10", "a:9"),  # and the device takes them before a rings
        *("barrier:11", *kernels(6, 12), "b:12", "finish:12", "a:11"),
        *(*kernels(7, *range(13, 1030)), "b:1030"),  # round the ring, with the write index
        *("free", "queue", *kernels(8, 0), "a:0"),
    ]
    recording = record_stand_in(out, *steps)
    counts = {1: 2, 2: 1, 3: 3, 4: 3, 5: 1, 6: 1, 7: 1017, 8: 1}
    assert calls(recording.table("kernels"), "kernel", "global_items") == {
        ("from_module", str(size)): count for size, count in counts.items()
    }
    assert launches(recording, "[truncated]") == counts[1]
    assert launches(recording, "step_a") == sum(counts[size] for size in (2, 3, 4, 8))
    assert launches(recording, "step_b") == sum(counts[size] for size in (5, 6, 7))


@root
def test_a_kernel_never_gets_the_name_of_another(work, out):
    first, second, third = (CodeObject(work, name * 11) for name in "xyz")
    other = 2 * BIAS

    def launch(slot, address):
        return f"kernel:{slot}:{address}:{slot + 1}", f"a:{slot}"

    steps = [
        *(first.step("load"), *launch(0, first.kernel()), "unload"),
        *(second.step("load"), *launch(1, first.kernel()), *launch(2, BIAS + 64), "unload"),
        *(first.step("copy"), third.step("copy", other)),  # through the same buffer
        *(*launch(3, first.kernel()), *launch(4, third.kernel(other))),
    ]
    job = start_paused(STAND_IN, "pause", *steps, "pause")
    recorder = attach(out, job)
    resume(job)
    await_calls(lambda: live_kernels(out), 5)
    recorder.send_signal(signal.SIGINT)
    rows = Recording(out, finish(recorder)).table("kernels")
    assert {int(row["global_items"]): row["kernel"] for row in rows} == {
        1: "x" * 11,
        2: "y" * 11,
        3: f"kernel@{BIAS + 64:#x}",
        4: f"kernel@{first.kernel():#x}",
        5: "z" * 11,
    }
    assert breakpoints(job.pid) == 0
    finish(job, stdin_text="\n")


@root
@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (["offset:120", "a:1"], "no queue of the known layout"),
        pytest.param(["size:1000", "a:1"], "no queue of the known layout", marks=full),
        pytest.param(["kind:7", "a:1"], "signal is of no known kind", marks=full),
        pytest.param(["a:9"], "indices contradict its doorbell", marks=full),
        pytest.param(["barrier:1:77", "a:1"], "packet is of no known form", marks=full),
        pytest.param(["kernel:1:0:1", "a:1"], "packet is of no known form", marks=full),
    ],
)
def test_an_unknown_layout_turns_the_probes_off(out, damage, said):
    good = [f"kernel:0:{BIAS}:1", "a:0", f"kernel:1:{BIAS}:1"]
    recording = record_stand_in(out, *good, *damage, f"kernel:2:{BIAS}:1", "a:2", "probes:0")
    assert calls(recording.table("kernels")) == {f"kernel@{BIAS:#x}": 1}
    assert re.search(f"turned off in a process, since [^.]*{said}", summary(recording))


@root
@full
def test_time_in_which_nobody_looked_goes_to_no_kernel(out):
    steps = [f"run:{BIAS}:300", f"kernel:1:{BIAS}:1", "a:1", "pause", "finish:1", f"run:{BIAS}:900"]
    job = start_paused(STAND_IN, "pause", *steps, "pause", "idle:100")
    recorder = attach(out, job)
    resume(job)
    job.stdout.readline()
    await_pause(job)
    with collector_stopped(recorder):
        resume(job)
        job.stdout.readline()
        await_pause(job)
    finish(job, stdin_text="\n")
    rows = {row["global_items"]: row for row in Recording(out, finish(recorder)).table("kernels")}
    assert (rows["900"]["calls"], rows["900"]["total_ns"]) == (1, None)
    assert (rows["1"]["total_ns"] or 0) < 900e6


@root
@full
def test_a_collector_that_falls_behind_drops_stacks_before_counts(rocm, out):
    steps = ["pause", "add", "pause", "add:25000:256", "sync", "pause"]
    job = start_paused(*rocm.job(rocm.steps, *steps))
    recorder = attach(out, job)
    resume(job)
    await_pause(job)
    await_calls(lambda: live_kernels(out), 1)
    with collector_stopped(recorder):
        resume(job)
        await_pause(job)
    finish(job, stdin_text="\n")
    recording = Recording(out, finish(recorder))
    assert calls(recording.table("kernels")) == {"vector_add": 25001}
    assert 0 < launches(recording, "[truncated]") < 25000


@root
@full
def test_a_process_whose_memory_is_closed_is_counted_but_not_timed(scratch, out):
    folder = scratch()
    folder.chmod(0o755)
    shutil.copytree(STAND_IN.parent, folder / "job")
    job = start_paused(*AS_NOBODY, folder / "job/steps", "pause", "private", f"run:{BIAS}:100")
    recording = record_rest(out, job)
    assert calls(recording.table("kernels"), "timing", "total_ns") == {("none", None): 1}
    assert "counted but not timed: its memory may not be read" in summary(recording)


@root
@full
def test_a_killed_collector_leaves_the_job_unharmed(rocm, out):
    job = start_paused(*rocm.job(rocm.steps, "pause", "add:50", "pause", "threads:500", "sync"))
    recorder = attach(out, job)
    resume(job)
    await_pause(job)
    (collector,) = harness.wait_for_descendants(recorder.pid, "rf-collector")
    os.kill(collector, signal.SIGKILL)
    wait_for(lambda: breakpoints(job.pid) == 0)
    finish(job, stdin_text="\n")


@root
@full
def test_hips_own_kernels_are_named_from_memory(rocm, out):
    steps = ["copies:2:1048576", "sync", "pause"]
    job = start_paused(*rocm.job(rocm.steps, "pause", *steps, SOFT_KFD_NO_DMA=1))
    recorder = attach(out, job)
    resume(job)
    await_pause(job)
    wait_for(lambda: live_kernels(out))
    recorder.send_signal(signal.SIGINT)
    names = calls(Recording(out, finish(recorder)).table("kernels")).keys()
    assert {name.partition("copy")[0] for name in names} == {"__amd_rocclr_"}
    finish(job, stdin_text="\n")


@root
@full
def test_each_rank_has_its_own_table(rocm, out):
    script = 'exec "$0" pause add:$((PMI_RANK * 10 + 5)) sync <gate'
    run("mkfifo", "gate")
    job = harness.start(*MPIRUN["mpich"], "-n", 4, *rocm.job("sh", "-c", script, rocm.steps))
    with open("gate", "w"):
        for _ in range(4):
            await_pause(job)
        recorder = attaching.attach(out, "--pid", job.pid)
        ranks = harness.wait_for_descendants(job.pid, "hip-steps")
        wait_for(lambda: all(breakpoints(pid) == len(PROBED) for pid in ranks))
    finish(job)
    rows = Recording(out, finish(recorder)).table("kernels")
    assert calls(rows, "rank", "kernel") == {(i, "vector_add"): i * 10 + 5 for i in range(4)}


@root
@full
def test_a_runtime_that_python_loads_after_the_attach(rocm, out):
    script = """if True:
        import ctypes, sys
        print("paused", flush=True)
        input()
        library = ctypes.CDLL(sys.argv[1])
        print("paused", flush=True)
        input()
        for step in b"scale:40", b"sync":
            library.run_step(step)
    """
    job = start_paused(*rocm.job("/usr/bin/python3", "-c", script, rocm.folder / "hip-steps.so"))
    recorder = attaching.attach(out, "--pid", job.pid)
    resume(job)
    await_pause(job)
    wait_for(lambda: breakpoints(job.pid) == len(PROBED))
    finish(job, stdin_text="\n")
    assert calls(Recording(out, finish(recorder)).table("kernels")) == {SCALE: 40}


@root
@full
def test_queues_that_a_tool_intercepts_are_said_to_be_unseen(rocm, work, out):
    command = rocm.job(rocm.steps, "add", "sync", "pause", "add:20", "sync")
    launcher = harness.start_recording(work / "launched", *command, stdin=subprocess.PIPE)
    await_pause(launcher)
    (pid,) = harness.wait_for_descendants(launcher.pid, "hip-steps")
    recorder = attaching.attach(out, "--pid", pid)
    wait_for(lambda: breakpoints(pid) == len(PROBED))
    finish(launcher, stdin_text="\n")
    recording = Recording(out, finish(recorder))
    assert not recording.table("kernels")
    assert "A tool that intercepts queues hides them" in summary(recording)
    assert calls(Recording(work / "launched").table("kernels")) == {"vector_add": 21}


@root
def test_the_daemon_counts_and_samples_when_it_is_told_to(new_daemon):
    daemon = new_daemon(gpu_probes="on").start()
    shutil.copytree(STAND_IN.parent, daemon.path / "job")
    code = CodeObject(daemon.path)
    runs = [f"run:{code.kernel()}:{ms}" for ms in (600, 200)]
    steps = [code.step("load"), ALL_PROBES, *runs, "idle:100"]
    result = daemon.run_job(daemon.path / "job/steps", *steps, job="71", as_nobody=True)
    rows = daemon.stop().table("kernels", "--job", "71")
    assert calls(rows) == {"from_module": 2}
    assert_times(rows, times_printed(result.stdout))


def record_in_guest(guest, out, *steps):
    with guest.loaded(guest.build_modules(REPOSITORY) / "rankflame.ko"):
        result = guest.run(f"""
            timeout 120 {STAND_IN} {ALL_PROBES} {" ".join(steps)} & job=$!
            $RANKFLAME record -o out --no-memory --pid $job
            wait $job
        """)
    return Recording(out), times_printed(result.stdout)


def test_the_modules_timer_samples_the_queue(guest, work, out):
    code = CodeObject(work)
    runs = [f"run:{code.kernel()}:{ms}" for ms in (300, 100)] * 3
    first = ["barrier:0", "a:0", "finish:0", "idle:1000"]
    recording, truth = record_in_guest(guest, out, code.step("load"), *first, *runs, "free")
    rows = recording.table("kernels")
    assert calls(rows) == {"from_module": 6}
    assert_times(rows, truth)
    assert "the kernel module looked at their queues about 5000 times" in summary(recording)
    assert "a thread looked" not in summary(recording)


@full
def test_a_thread_samples_a_queue_that_the_module_cannot_pin(guest, out):
    first = ["queue:1", "barrier:0", "a:0", "finish:0", "idle:1000"]
    recording, truth = record_in_guest(guest, out, *first, f"run:{BIAS}:900", "idle:200")
    assert_times(recording.table("kernels"), truth)
    assert "a thread looked at their queues" in summary(recording)


@pytest.mark.full
def test_the_module_refuses_bad_watches_and_outlasts_their_memory(guest):
    watch = WORKLOADS / "doorbell/watch"
    with guest.loaded(guest.build_modules(REPOSITORY) / "rankflame.ko"):
        result = guest.run(f"{watch}; setpriv --bounding-set=-sys_ptrace {watch}")
    assert result.stdout.splitlines() == [
        "watch ok",
        *(f"{wish} EINVAL" for wish in ("unaligned", "two_pages", "too_fast")),
        *("unmapped EFAULT", "no_process ESRCH", "not_watched ENOENT"),
        *("look 1 1 3", "look 1 0 5", "child ok", "look 3 2 0", "leave ok"),
        "watch EPERM",
    ]


@root
@full
def test_a_long_kernel_keeps_its_name_and_stack_over_the_daemons_windows(new_daemon):
    daemon = new_daemon(gpu_probes="on", window="1s").start()
    code = CodeObject(daemon.path)
    steps = [code.step("load"), ALL_PROBES, f"run:{code.kernel()}:5000", "idle:100"]
    result = daemon.run_job(STAND_IN, *steps)
    history = daemon.stop()
    assert calls(history.table("kernels")) == {"from_module": 1}
    stacks = history.stacks("--metric", "gpu").through("step_run").through("from_module_[g]")
    truth = times_printed(result.stdout)[5000] / 1e9
    assert stacks.seconds == pytest.approx(truth, rel=SHARE_TOLERANCE)
