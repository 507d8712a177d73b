"""Probes on the OpenCL loader: exact launches, names that are never wrong, and an unharmed job."""

import functools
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
from harness import MPIRUN, WORKLOADS, Recording, finish, run, wait_for

STEPS = WORKLOADS / "opencl-steps"
BREAKPOINTS = WORKLOADS / "opencl-breakpoints"
STAND_IN = {"OCL_ICD_VENDORS": WORKLOADS / "opencl-driver.so"}
WITH_RESULTS = [
    "clCreateKernel",
    "clCloneKernel",
    "clGetKernelInfo",
    "clCreateCommandQueue",
    "clCreateCommandQueueWithProperties",
    "clGetDeviceInfo",
]
IN_LOADER = 14
UNSEEN = "kernel launches are unseen"

root = pytest.mark.root


@functools.cache
def probes_for(program=STEPS):
    """One at each of the loader's functions, and one after each call that objdump shows."""
    calls = re.findall(r"\scall .*<(\w+)@", run("objdump", "-d", program).stdout)
    return IN_LOADER + sum(name in WITH_RESULTS for name in calls)


def breakpoints(pid):
    return int(run(BREAKPOINTS, pid).stdout)


def system_loader():
    return re.search(r"=> (\S+libOpenCL\S+)", run("ldd", STEPS).stdout)[1]


class Steps:
    """Drives opencl-steps. unnamed is what the last step's kernel is called if it has no name."""

    def __init__(self, orders, answers, process=None):
        self.orders, self.answers, self.process = orders, answers, process
        self.read_answer()

    @classmethod
    def start(cls, *command, env=STAND_IN):
        process = harness.start(*(command or [STEPS]), env=env, stdin=subprocess.PIPE)
        return cls(process.stdin, process.stdout, process)

    @classmethod
    def through_pipes(cls, orders, answers):
        return cls(orders.open("w"), answers.open())

    def read_answer(self):
        pid, handle = self.answers.readline().split()
        self.pid, self.unnamed = int(pid), f"kernel@{handle}"

    def take(self, *steps):
        for step in steps:
            print(step, file=self.orders, flush=True)
            self.read_answer()
        return self

    def await_probes(self, count=None):
        run(BREAKPOINTS, self.pid, count or probes_for())
        return self


def attach(out, job, **options):
    recorder = attaching.attach(out, "--pid", job.pid, **options)
    job.await_probes()
    return recorder


def detach(out, recorder):
    recorder.send_signal(signal.SIGINT)
    return Recording(out, finish(recorder))


def calls(recording, *columns):
    counted = Counter()
    for row in recording.table("kernels"):
        key = tuple(row[column] for column in columns) if columns else row["kernel"]
        counted[key] += row["calls"]
    return counted


def summary(recording):
    return " ".join(recording.summary().split())


def stacks_of(recording, kernel):
    return recording.stacks("--metric", "launches").through(f"{kernel}_[g]")


def count_of(stacks):
    return round(stacks.seconds * 1e6)


def assert_launched_from(recording, kernel, count, *callers):
    """A probe that preempts another on its CPU gets no stack, so a few may be cut."""
    stacks = stacks_of(recording, kernel).through(*callers, f"{kernel}_[g]").complete()
    assert 0.9 * count <= count_of(stacks) <= count, stacks_of(recording, kernel)


@pytest.fixture(scope="module")
def pocl(scratch):
    return {"POCL_CACHE_DIR": scratch(), "POCL_WORK_GROUP_SPECIALIZATION": 0, "HOME": scratch()}


@root
def test_two_ranks_on_pocl_have_their_launches_sizes_and_stacks(out, pocl):
    for name in "in0", "in1", "out0", "out1":
        os.mkfifo(name)
    script = 'exec "$0" <in$OMPI_COMM_WORLD_RANK >out$OMPI_COMM_WORLD_RANK'
    launcher = harness.start(*MPIRUN["openmpi"], "-n", 2, "sh", "-c", script, STEPS, env=pocl)
    ranks = [Steps.through_pipes(Path(f"in{rank}"), Path(f"out{rank}")) for rank in (0, 1)]
    early = [job.take("open", "create 0 brief", "launch 0 3").unnamed for job in ranks]
    recorder = attaching.attach(out, "--pid", launcher.pid)
    for rank, job in enumerate(ranks):
        job.await_probes().take(f"launch 0 {10 + rank}", "create 1 other", "shapes 1", "task 1")
        job.take("create 2 third", f"threads 2 {100 * (rank + 1)}").orders.close()
    finish(launcher)
    recording = Recording(out, finish(recorder))

    shapes = [("2048", "256"), ("64x32", "8x4"), ("16x8x4", "4x2x1"), ("512", "runtime's choice")]
    expected = {(rank, "other", *shape): 1 for rank in (0, 1) for shape in [*shapes, ("1", "1")]}
    for rank in 0, 1:
        expected[rank, early[rank], "1", "1"] = 10 + rank
        expected[rank, "third", "1", "1"] = 400 * (rank + 1)
    assert calls(recording, "rank", "kernel", "global_items", "group_items") == expected
    unmeasured = ["device", "total_ns", "mean_ns", "min_ns", "max_ns", "queued_ns", "failed_calls"]
    assert set(calls(recording, "timing", *unmeasured)) == {("none", *[None] * len(unmeasured))}

    from_main = ["main", "take_steps"]
    assert_launched_from(recording, "other", 2, *from_main, "launch_task", "clEnqueueTask")
    assert_launched_from(
        recording, "other", 8, *from_main, "launch_shapes", "clEnqueueNDRangeKernel"
    )
    assert_launched_from(
        recording, "third", 1200, "launch_in_thread", "launch_some", "clEnqueueNDRangeKernel"
    )
    said = summary(recording)
    assert "start the job with rankflame record -- COMMAND" in said
    assert re.search(r"up to \d+ ms .* launches before that are not counted", said)
    assert "--no-agent" not in said and UNSEEN not in said


@root
@pytest.mark.parametrize("driver", ["pocl", "stand-in"])
def test_names_come_from_creation_cloning_and_the_programs_own_queries(out, pocl, driver):
    job = Steps.start(env=pocl if driver == "pocl" else STAND_IN).take("open", "create 0 brief")
    recorder = attach(out, job)
    early = job.take("ask-in-vain 0 wrong", "launch 0 1").unnamed
    job.take("clone 1 0", "ask 1", "launch 0 2", "launch 1 4")
    job.take("create 2 other", "clone 3 2", "release 2 1", "launch 3 8")
    one_of_all = job.take("create-all 4", "launch 4 16").unnamed
    job.take("ask 6", "launch 6 32")
    indirect = job.take("create-through-pointer 7 third", "launch 7 64").unnamed
    job.take("queue", "ask-device", "launch 3 128")
    device = job.process.stderr.readline().strip()

    assert calls(detach(out, recorder), "device", "kernel") == {
        (None, early): 1,
        (None, "brief"): 6,
        (None, "other"): 8,
        (None, one_of_all): 16,
        (None, "third"): 32,
        (None, indirect): 64,
        (device, "other"): 128,
    }


@root
def test_a_handle_that_is_used_again_never_keeps_its_name(out):
    job = Steps.start().take("open")
    recorder = attach(out, job)
    handle = job.take("create 0 first", "retain 0 2", "release 0 2", "launch 0 1").unnamed
    assert job.take("release 0 1", "create 0 second", "launch 0 2").unnamed == handle
    assert job.take("release 0 1", "create-all 0", "launch 0 4").unnamed == handle
    job.take("ask 0", "launch 0 8", "release 0 1")
    assert job.take("create-through-pointer 0 hidden", "launch 0 16").unnamed == handle

    assert calls(detach(out, recorder)) == {"first": 1, "second": 2, handle: 20, "brief": 8}


@root
def test_awkward_names_and_sizes_that_cannot_be_read(out):
    job = Steps.start().take("open")
    recorder = attach(out, job)
    for name in "a" * 127, "b" * 640, "c" * 5000, '<x>;"\x1b':
        job.take(f"create 0 {name}", "launch 0 1")
    job.take("create 0 nonsense", "nonsense 0")

    assert calls(detach(out, recorder), "kernel", "global_items", "group_items") == {
        ("a" * 127, "1", "1"): 1,
        ("b" * 640, "1", "1"): 1,
        ("c" * 4095 + "...", "1", "1"): 1,
        ('<x>;"\\x1b', "1", "1"): 1,
        ("nonsense", None, None): 3,
    }


@root
def test_calls_that_are_left_by_an_exception_a_jump_or_a_switch_of_stacks(out):
    job = Steps.start().take("open")
    recorder = attach(out, job)
    job.take("create 0 brief")
    for way in "throw", "jump", "switch":
        job.take(f"interrupt-launch 0 {way}", f"interrupt-creation 1 {way}")
    job.take("create 2 last", "launch 2 1")

    assert calls(detach(out, recorder)) == {"brief": 3, "other": 1, "last": 1}
    assert finish(job.process).stderr == ""


@root
@pytest.mark.parametrize("ending", ["detach", "kill"])
def test_leaving_in_the_middle_of_calls_leaves_nothing(out, ending):
    jobs = [Steps.start().take("open", "create 0 brief") for _ in range(3)]
    creating, launching, busy = jobs
    recorder = attaching.attach(out, "--pid", ",".join(str(job.pid) for job in jobs))
    for job in jobs:
        job.await_probes()
    creating.take("interrupt-creation 1 wait")
    launching.take("interrupt-launch 0 wait")
    print("threads 0 10000000", file=busy.orders, flush=True)
    wait_for(lambda: harness.process_status(busy.pid)["Threads"] == "5")
    if ending == "kill":
        os.kill(harness.wait_for_descendants(recorder.pid, "rf-collector")[0], signal.SIGKILL)
    else:
        detach(out, recorder)
        assert [breakpoints(job.pid) for job in jobs] == [0, 0, 0]

    for job in jobs:
        run(BREAKPOINTS, job.pid, 0)
    creating.take("go", "go")
    launching.take("go")
    busy.read_answer()
    for job in jobs:
        assert finish(job.take("launch 0 1").process).stderr == ""


@root
def test_a_bystander_with_the_same_files_takes_no_trap(out):
    job, bystander = (Steps.start().take("open", "create 0 brief") for _ in range(2))
    recorder = attach(out, job)
    latecomer = Steps.start().take("open", "create 0 brief")
    for each in job, bystander, latecomer:
        each.take("launch 0 5")

    assert calls(detach(out, recorder), "pid") == {(job.pid,): 5}
    trapped = ["[uprobes]" in Path(f"/proc/{j.pid}/maps").read_text() for j in (job, bystander)]
    assert trapped == [True, False]
    assert "[uprobes]" not in Path(f"/proc/{latecomer.pid}/maps").read_text()


@root
def test_a_forked_child_is_probed_and_neither_it_nor_an_exec_inherits_names(out):
    job = Steps.start("setarch", "--addr-no-randomize", STEPS).take("open")
    recorder = attach(out, job)
    parent, handle = job.pid, job.take("create 0 parents", "launch 0 1").unnamed
    child = job.take("fork", "release 0 1", "create-through-pointer 0 childs").pid

    def is_childs_launch_seen():
        job.take("create 1 canary", "task 1", "release 1 1")
        live = harness.rankflame("report", "--table", "kernels", out, status=None)
        return "canary" in live.stdout

    wait_for(is_childs_launch_seen)
    assert job.take("launch 0 2").unnamed == handle
    job.take("exit", "launch 0 4", "exec", "open", "create-through-pointer 0 next")

    def is_next_launch_seen():
        job.take("create 1 sentinel", "task 1", "release 1 1")
        live = harness.rankflame("report", "--table", "kernels", out, status=None)
        return "sentinel" in live.stdout

    wait_for(is_next_launch_seen)
    assert job.take("launch 0 8").unnamed == handle
    counted = calls(detach(out, recorder), "pid", "kernel")
    assert [counted[key] for key in [(parent, "parents"), (child, handle), (parent, handle)]] == [
        5,
        2,
        8,
    ]


@root
def test_a_loader_that_is_opened_after_the_attach(out):
    plugin = WORKLOADS / "opencl-steps.so"
    script = f"import ctypes; input('1 0\\n'); ctypes.CDLL('{plugin}', ctypes.RTLD_GLOBAL).main()"
    job = Steps.start("/usr/bin/python3", "-c", script)
    pid = job.process.pid
    recorder = attaching.attach(out, "--pid", pid)
    (collector,) = harness.wait_for_descendants(recorder.pid, "rf-collector")
    threads = [path.read_text() for path in Path(f"/proc/{collector}/task").glob("*/comm")]
    assert "rf-uprobes\n" not in threads
    job.take("load").await_probes(probes_for(plugin)).take("open", "create 0 late", "launch 0 7")

    recording = detach(out, recorder)
    assert calls(recording) == {"late": 7}
    assert_launched_from(
        recording, "late", 7, "take_steps", "launch_some", "clEnqueueNDRangeKernel"
    )


@root
def test_a_deleted_copy_of_the_loader_in_a_mount_namespace_beside_the_systems(out, work):
    """Outside, the same paths hold other files."""
    (work / "private").mkdir()
    shutil.copy(harness.SPINNER, "private/program")
    shutil.copy(WORKLOADS / "libOpenCL-forwarder.so", "private/libOpenCL.so.1")
    script = f"""mount -t tmpfs none private && cp {STEPS} private/program &&
        cp {system_loader()} private && LD_LIBRARY_PATH=$PWD/private exec private/program"""
    inside, outside = Steps.start("unshare", "--mount", "sh", "-c", script), Steps.start()
    os.unlink(f"/proc/{inside.pid}/root{work}/private/libOpenCL.so.1")
    assert "libOpenCL.so.1 (deleted)" in Path(f"/proc/{inside.pid}/maps").read_text()
    recorder = attaching.attach(out, "--pid", f"{inside.pid},{outside.pid}")
    inside.await_probes().take("open", "create 0 inside", "launch 0 5")
    outside.await_probes().take("open", "create 0 outside", "launch 0 6")
    for job in inside, outside:
        finish(job.process)

    recording = Recording(out, finish(recorder))
    assert calls(recording) == {"inside": 5, "outside": 6}
    assert_launched_from(
        recording, "inside", 5, "main", "take_steps", "launch_some", "clEnqueueNDRangeKernel"
    )


@root
@pytest.mark.parametrize("company", ["layer", "agent", "forwarder"])
def test_each_launch_counts_once_whatever_else_is_loaded(out, work, pocl, company):
    command, environment, probes = [STEPS], pocl, probes_for()
    if company == "layer":
        environment = pocl | {"OPENCL_LAYERS": WORKLOADS / "opencl-layer.so"}
    elif company == "agent":
        command = harness.record_command(work / "launched", STEPS, rate=99)
    else:
        environment, probes = (
            pocl | {"LD_PRELOAD": WORKLOADS / "libOpenCL-forwarder.so"},
            probes + 2,
        )
    job = Steps.start(*command, env=environment).take("open")
    recorder = attaching.attach(out, "--pid", job.pid)
    job.await_probes(probes).take("create 0 brief")
    finish(job.process, stdin_text="launch 0 10\ntask 0\ntask 0\nlaunch 0 1\n")

    assert calls(Recording(out, finish(recorder))) == {"brief": 13}
    if company == "agent":
        assert calls(Recording(work / "launched"), "timing") == {("device",): 13}


@root
def test_pyopencl(out, pocl):
    script = harness.REPOSITORY / "tests/workloads/opencl/attached_job.py"
    job = harness.start("/usr/bin/python3", script, env=pocl, stdin=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    module = re.search(r"/\S+/pyopencl/_cl\S+", Path(f"/proc/{job.pid}/maps").read_text())[0]
    recorder = attaching.attach(out, "--pid", job.pid)
    run(BREAKPOINTS, job.pid, probes_for(module))
    assert finish(job, stdin_text="\n\n").stdout == "launched\n" * 2

    recording = Recording(out, finish(recorder))
    assert calls(recording, "kernel", "global_items", "group_items") == {
        ("scale", "65536", "64"): 40
    }
    assert count_of(stacks_of(recording, "scale").complete().through("Py_BytesMain")) == 40


@root
def test_what_a_stopped_collector_missed_is_counted_and_names_nothing_wrongly(out):
    flood = 60_000
    job = Steps.start().take("open")
    recorder = attach(out, job)
    handle = job.take("create 0 first").unnamed
    (collector,) = harness.wait_for_descendants(recorder.pid, "rf-collector")
    os.kill(collector, signal.SIGSTOP)
    job.take(f"launch 0 {flood}", "create 1 filler", f"retain 1 {flood}")
    assert job.take("release 0 1", "create 0 second").unnamed == handle
    os.kill(collector, signal.SIGCONT)
    wait_for(lambda: "first" in harness.rankflame("report", out, status=None).stdout)
    job.take("launch 0 5")

    recording = detach(out, recorder)
    ((lost,),) = recording.sql("SELECT count FROM losses WHERE cause = 'launch_events'")
    assert lost > 0 and calls(recording) == {"first": flood - lost, handle: 5}


@root
def test_with_too_few_descriptors_it_says_what_went_unseen(out):
    job = Steps.start().take("open", "idlers 0 130")
    fixed_limit = ["prlimit", "--nofile=128:128", "setpriv", "--bounding-set=-sys_resource"]
    recorder = attaching.attach(out, "--pid", job.pid, prefix=fixed_limit)
    wait_for(lambda: "ulimit" in harness.rankflame("report", out, status=None).stdout)

    said = summary(detach(out, recorder))
    assert re.search(f"{UNSEEN}, since .*libOpenCL.* too few descriptors.* ulimit -Hn", said)
    assert not any(breakpoints(pid) for pid in harness.children(job.pid))


@root
@pytest.mark.parametrize(
    ("step", "words"),
    [("end-main-thread", "main thread of a process ended"), ("overwrite", "was written over")],
)
def test_probes_that_can_no_longer_be_trusted_are_reported(out, work, step, words):
    loader = shutil.copy(system_loader(), work)
    job = Steps.start(env=STAND_IN | {"LD_LIBRARY_PATH": work})
    recorder = attach(out, job)
    if step == "overwrite":
        os.utime(loader)
        run(BREAKPOINTS, job.pid, 0)
    else:
        job.take(step)

    def is_reported():
        return words in " ".join(harness.rankflame("report", out, status=None).stdout.split())

    wait_for(is_reported)
    detach(out, recorder)


@root
def test_a_process_under_valgrind_is_left_alone(out):
    job = Steps.start("valgrind", "-q", "--tool=none", STEPS).take("open", "create 0 brief")
    recorder = attaching.attach(out, "--pid", job.pid)
    wait_for(lambda: "Valgrind" in harness.rankflame("report", out, status=None).stdout)
    job.take("launch 0 3")
    assert "under Valgrind are unseen" in summary(detach(out, recorder))
    assert finish(job.process).stderr == ""


def in_guest(guest, script):
    """In script, `take` gives steps to the target, which is $job, and waits for their answers."""
    prelude = """
        pipes=$(mktemp -dp /run)
        mkfifo $pipes/orders $pipes/answers
        $WORKLOADS/opencl-steps <$pipes/orders >$pipes/answers & job=$!
        exec 3>$pipes/orders 4<$pipes/answers
        take() { for step; do echo "$step" >&3; read -r <&4; done; }
        breakpoints() { $WORKLOADS/opencl-breakpoints "$@"; }
        defined() { grep -c rankflame /sys/kernel/tracing/uprobe_events || true; }
        read -r <&4
        take open
    """
    whole = attaching.SHELL_FUNCTIONS + prelude + script
    return guest.run(whole, env=STAND_IN | {"PROBES": probes_for()}).stdout.split()


def test_on_other_kernels(guest, out):
    script = """
        take "create 0 early" "idlers 0 1"
        echo "${REPLY#* }"
        attach -o out -F 19 --pid $job
        breakpoints $job $PROBES >/dev/null
        breakpoints $(pgrep -P $job -x opencl-steps) $PROBES >/dev/null
        defined
        sleep infinity | $WORKLOADS/opencl-steps >bystander & await test -s bystander
        breakpoints $!
        take "create 1 other" "shapes 1" "clone 2 1" "task 2" "create 3 third" "threads 3 25"
        take "interrupt-creation 4 throw" "interrupt-launch 3 throw"
        take "ask 0" "ask-device" "queue" "launch 0 2" "release 0 1" "create-all 0" "launch 0 3"
        take "interrupt-creation 4 wait"
        detach
        take go go
        breakpoints $job
        defined
    """
    handle, defined_during, in_bystander, left, defined_after = in_guest(guest, script)

    recording = Recording(out)
    assert calls(recording, "device", "kernel") == {
        (None, "other"): 5,
        (None, "third"): 101,
        ("stand-in device", "early"): 2,
        ("stand-in device", f"kernel@{handle}"): 3,
    }
    assert calls(recording, "global_items", "group_items")["16x8x4", "4x2x1"] == 1
    assert_launched_from(
        recording, "other", 4, "main", "take_steps", "launch_shapes", "clEnqueueNDRangeKernel"
    )
    # Only 6.12 has uprobe_multi. On the others, both processes share each definition.
    assert int(defined_during) == (0 if guest.series == "6.12" else probes_for())
    assert (in_bystander, left, defined_after) == ("0", "0", "0")


@pytest.mark.full
def test_the_next_recording_removes_what_a_killed_one_left_defined(guest, work):
    script = """
        attach -o killed -F 19 --pid $job
        breakpoints $job $PROBES >/dev/null
        collector=$(pgrep -x rf-collector)
        kill -KILL $collector
        wait $recorder || true
        breakpoints $job 0
        await test ! -e /proc/$collector
        umount /sys/kernel/tracing
        attach -o out -F 19 --pid $job
        breakpoints $job $PROBES >/dev/null
        take "create 0 brief" "launch 0 3"
        detach
        mount -t tracefs none /sys/kernel/tracing
        defined
    """
    assert in_guest(guest, script) == ["0", "0"]
    assert calls(Recording(work / "out")) == {"brief": 3}
