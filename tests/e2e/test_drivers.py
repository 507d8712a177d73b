"""GPU jobs from the drivers' tracepoints, against stand-in GPUs that know what each job took."""

import contextlib
import json
import shlex

import pytest

from harness import MPIRUN, REPOSITORY, WORKLOADS, Recording, record_command
from memory import BUFFERS, sites

RATE = 99
GPU_0, GPU_1 = "0000:00:00.0", "0000:00:01.0"
SCHEDULER_RINGS = ["ring gfx", "ring comp_1.0.0"]
I915_RINGS = ["ring rcs0", "ring ccs2"]
I915_FIELDS = ["i915_request.engine", "intel_engine_cs.uabi_class", "intel_engine_cs.uabi_instance"]
XE_FIELDS = ["xe_sched_job.q", "xe_sched_job.fence", "xe_exec_queue.flags"]
AMDGPU_FIELDS = ["amdgpu_bo.tbo", "amdgpu_bo.preferred_domains", "ttm_buffer_object.resource"]
# Our two events, and the stand-in.
AWAIT_PROBES = "until (($(</sys/module/gpu_sched/refcnt) >= 3)); do sleep 0.1; done"


@pytest.fixture
def modules(guest):
    return guest.build_modules(REPOSITORY / "tests/modules/drivers")


@contextlib.contextmanager
def real_driver(guest, name, fields=()):
    """Gives the offsets of fields as a stand-in's parameters, if the kernel has module BTF."""
    if guest.run(["modinfo", name], status=None).returncode != 0:
        pytest.skip(f"Linux {guest.series} has no {name}")
    guest.run(["modprobe", name])
    try:
        offsets = [WORKLOADS / "field_offsets", name, *fields]
        yield guest.run(offsets, status=None).stdout.split() if fields else []
    finally:
        guest.run(["rmmod", name])


def gpu_jobs(device, *steps):
    return [WORKLOADS / "gpu_jobs", f"/dev/{device}", *steps]


def words(command):
    return shlex.join(map(str, command))


def record_in(guest, directory, *command, prefix=(), options=("--no-memory",)):
    """Memory's programs take seconds to load on an emulated CPU."""
    line = record_command(directory, *command, rate=RATE, options=options)
    return Recording(directory, guest.run([*prefix, *line]))


def truth_of(output):
    """By rank, the totals for each ring at the last wait."""
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {line["rank"]: line["rings"] for line in lines}


def rows_of(recording):
    return {(row["rank"], row["device"], row["kernel"]): row for row in recording.table("kernels")}


def losses_of(recording):
    query = "SELECT cause, sum(count) FROM losses WHERE cause LIKE 'driver%' GROUP BY cause"
    return dict(recording.sql(query))


def summary_of(recording):
    return " ".join(recording.summary().split())


def assert_true_times(row, truth):
    """A busy host can stop the guest between the stand-in's reading of the clock and ours."""
    assert (row["timing"], row["calls"]) == ("driver", truth["calls"])
    for column in "total_ns", "queued_ns":
        assert row[column] == pytest.approx(truth[column], rel=0.15, abs=20e6), (column, row, truth)


def assert_only_counted(row, calls):
    assert (row["timing"], row["calls"]) == ("none", calls)
    assert row["total_ns"] is row["queued_ns"] is None


def submitters(recording, *selection):
    """Seconds by the function that submitted and the ring. Each stack must be whole."""
    seconds = {}
    for frames, time in recording.stacks("--metric", "gpu", *selection).entries:
        assert frames[0] == "_start" and frames[-5:-3] == ("main", "take_step"), frames
        assert "ioctl" in frames[-2]
        seconds[frames[-3], frames[-1].removesuffix("_[g]")] = time
    return seconds


def test_scheduler_jobs_go_to_their_rank_ring_and_stack(guest, modules, out):
    """Two ranks and a stranger share a ring. A third rank has the same ring of another GPU."""
    stranger = gpu_jobs("scheduled_gpu0", *["other,0,2,30000", "wait"] * 5000)
    ranks = [
        gpu_jobs("scheduled_gpu0", "plain,0,10,40000", "other,1,5,60000", "wait"),
        gpu_jobs("scheduled_gpu0", "plain,0,20,10000", "wait"),
        gpu_jobs("scheduled_gpu1", "other,0,4,150000", "wait"),
    ]
    job = [*MPIRUN["mpich"], *[word for rank in ranks for word in (":", "-n", 1, *rank)][1:]]
    with guest.loaded(modules / "scheduled_gpu.ko"):
        guest.run(f"{words(stranger)} >/dev/null 2>&1 &")
        recording = record_in(guest, out, *job)
    truth, rows = truth_of(recording.result.stdout), rows_of(recording)
    gfx, compute = SCHEDULER_RINGS
    expected = {
        (0, GPU_0, gfx): truth[0][0],
        (0, GPU_0, compute): truth[0][1],
        (1, GPU_0, gfx): truth[1][0],
        (2, GPU_1, gfx): truth[2][0],
    }
    assert rows.keys() == expected.keys()
    assert [row["calls"] for row in expected.values()] == [10, 5, 20, 4]
    for key, row in rows.items():
        assert_true_times(row, expected[key])
    assert losses_of(recording) == {}

    def seconds(key):
        return pytest.approx(rows[key]["total_ns"] / 1e9, abs=1e-5)

    assert submitters(recording, "--ranks", 0) == {
        ("submit_plain", gfx): seconds((0, GPU_0, gfx)),
        ("submit_other", compute): seconds((0, GPU_0, compute)),
    }
    assert recording.ranks()[2]["gpu_s"] == seconds((2, GPU_1, gfx))


@pytest.mark.full
def test_a_driver_comes_and_goes_during_a_recording_without_tracefs(guest, modules, out):
    """Of its jobs, one fails, one never completes, and one waits behind that."""
    steps = ["plain,0,3,100000", "failing,0,1,1000", "wait", "hanging,1,1,1000", "other,1,1,1000"]
    script = f"""
        if bpftool prog show | grep fence_signaled; then exit 1; fi
        modprobe gpu_sched; insmod {modules}/scheduled_gpu.ko; {AWAIT_PROBES}
        {words(gpu_jobs("scheduled_gpu0", *steps[:3]))}
        rmmod scheduled_gpu; until rmmod gpu_sched 2>/dev/null; do sleep 0.1; done
        modprobe gpu_sched; insmod {modules}/scheduled_gpu.ko; {AWAIT_PROBES}
        {words(gpu_jobs("scheduled_gpu0", *steps[3:]))}
        if grep tracefs /proc/self/mounts; then exit 1; fi
    """
    unmounted = ["unshare", "--mount", "sh", "-c", 'umount /sys/kernel/tracing && exec "$@"', "sh"]
    try:
        recording = record_in(guest, out, "bash", "-ec", script, prefix=unmounted)
        assert "fence_signaled" not in guest.run("bpftool link show; bpftool perf show").stdout
        assert guest.run("cat /sys/module/gpu_sched/refcnt").stdout == "1\n"
    finally:
        guest.run("rmmod scheduled_gpu", status=None)
    rows = rows_of(recording)
    gfx, compute = (rows.pop((None, GPU_0, ring)) for ring in SCHEDULER_RINGS)
    assert rows == {}
    assert_true_times(gfx, truth_of(recording.result.stdout)[None][0] | {"calls": 4})
    assert_only_counted(compute, 2)
    assert losses_of(recording) == {"driver_job_failed": 1, "driver_job_unfinished": 2}
    assert "Lost 2 times of GPU jobs because those jobs were never seen" in summary_of(recording)


@pytest.mark.full
def test_the_scheduler_of_linux_6_17_when_attached(guest, modules, out):
    script = f"""
        mkfifo /run/go; trap 'rm /run/go' EXIT
        (read -r </run/go; exec {words(gpu_jobs("renamed_gpu1", "plain,1,6,50000", "wait"))}) &
        job=$!
        $RANKFLAME record -o {out} -F {RATE} --pid $job &
        until grep -qs . {out}/data/*.log && (($(</sys/module/renamed_gpu/refcnt) >= 2)); do
            sleep 0.1
        done
        sleep 2; echo >/run/go; wait $!
    """
    with guest.loaded(modules / "renamed_gpu.ko"):
        truth = truth_of(guest.run(script).stdout)[None]
    recording = Recording(out)
    ((key, row),) = rows_of(recording).items()
    assert key == (None, "0000:c2:00.0", SCHEDULER_RINGS[1])
    assert_true_times(row, truth[1])
    assert submitters(recording).keys() == {("submit_plain", SCHEDULER_RINGS[1])}


def test_amdgpus_own_jobs_are_not_the_users(guest, modules, out):
    steps = [*["amdgpu_own,0,1,60000", "amdgpu,0,2,30000"] * 4, "amdgpu_own,1,3,1000", "wait"]
    with real_driver(guest, "amdgpu"), guest.loaded(modules / "scheduled_gpu.ko"):
        recording = record_in(guest, out, *gpu_jobs("scheduled_gpu0", *steps))
    (row,) = recording.table("kernels")
    assert row["calls"] == 8
    assert_true_times(row, truth_of(recording.result.stdout)[None][0])
    assert submitters(recording).keys() == {("submit_amdgpu", SCHEDULER_RINGS[0])}
    assert losses_of(recording) == {}


@pytest.mark.full
def test_xes_own_jobs_and_long_running_queues(guest, modules, out):
    steps = ["xe_own,0,2,1000", "xe_bind,0,2,1000", "wait", "xe,0,5,60000", "xe_long,1,3,50000"]
    with (
        real_driver(guest, "xe", XE_FIELDS) as offsets,
        guest.loaded(modules / "scheduled_gpu.ko", *offsets),
    ):
        recording = record_in(guest, out, *gpu_jobs("scheduled_gpu0", *steps, "wait"))
    rows = rows_of(recording)
    ordinary, long_running = (rows[None, GPU_0, ring] for ring in SCHEDULER_RINGS)
    assert ordinary["calls"] == 5
    assert_true_times(ordinary, truth_of(recording.result.stdout)[None][0])
    assert submitters(recording).keys() == {("submit_xe", SCHEDULER_RINGS[0])}
    assert_only_counted(long_running, 3)
    assert "long-running queues of xe were counted but not timed" in summary_of(recording)


def test_i915_requests_are_timed_with_the_module_and_only_counted_without(guest, modules, work):
    """Unless armed, the stand-in's fences signal 200 ms late."""
    steps = [*["own,0,1,40000", "plain,0,2,30000"] * 4, "wait"]
    job = gpu_jobs("lazy_gpu1", *steps)
    with (
        real_driver(guest, "i915", I915_FIELDS) as offsets,
        guest.loaded(modules / "lazy_gpu.ko", *offsets),
    ):
        without = record_in(guest, work / "without", "sh", "-c", f"{words(job)}; sleep 0.5")
        with guest.loaded(guest.build_modules(REPOSITORY) / "rankflame.ko"):
            armed = record_in(guest, work / "armed", *job, "other,1,2,100000", "wait")

    (row,) = without.table("kernels")
    assert_only_counted(row, 8)
    assert "rankflame.ko would add their run and queue times" in summary_of(without)
    assert "insmod rankflame.ko" in summary_of(without)

    assert "rankflame.ko" not in summary_of(armed)
    assert losses_of(armed) == losses_of(without) == {}
    truth, rows = truth_of(armed.result.stdout)[None], rows_of(armed)
    if not offsets:  # then the two rings are one engine, whose name was not planted
        (row,) = rows.values()
        assert (row["device"], row["calls"], row["timing"]) == (GPU_1, 10, "driver")
        return
    assert rows.keys() == {(None, GPU_1, ring) for ring in I915_RINGS}
    for ring, its_truth in zip(I915_RINGS, truth, strict=True):
        assert_true_times(rows[None, GPU_1, ring], its_truth)
    assert submitters(armed).keys() == {
        ("submit_plain", "ring rcs0"),
        ("submit_other", "ring ccs2"),
    }


@pytest.mark.parametrize(
    "driver", ["amdgpu", *(pytest.param(name, marks=pytest.mark.full) for name in ("i915", "xe"))]
)
def test_buffers_are_charged_to_the_code_that_made_them(guest, out, driver):
    module = guest.build_modules(REPOSITORY / "tests/modules/buffers") / "buffer_gpu.ko"
    with real_driver(guest, driver, AMDGPU_FIELDS if driver == "amdgpu" else ()) as offsets:
        if driver == "amdgpu" and not offsets:
            pytest.skip(f"Linux {guest.series} has no BTF of amdgpu's structures")
        # xe's buffers need no event of its own, so this stand-in only makes it seem in use.
        holder = guest.build_modules(REPOSITORY / "tests/modules/drivers") / "scheduled_gpu.ko"
        with guest.loaded(module, *offsets), guest.loaded(holder):
            recording = record_in(guest, out, WORKLOADS / "gpu_buffers", driver, options=())
    assert sites(recording, "device") == BUFFERS
    assert "unseen" not in summary_of(recording)


def test_kfds_allocations(guest, out):
    with guest.loaded(guest.build_modules(REPOSITORY / "tests/modules/buffers") / "amdgpu.ko"):
        held = ["sh", "-c", 'exec "$@" 9</dev/kfd', "sh"]
        recording = record_in(guest, out, WORKLOADS / "gpu_buffers", "kfd", prefix=held, options=())
    assert sites(recording, "device") == BUFFERS


@pytest.mark.full
def test_what_a_paused_collector_misses_is_counted(guest, modules, out):
    count = 60_000
    job = gpu_jobs("scheduled_gpu0", *["plain,0,1000,1", "wait"] * (count // 1000))
    script = f"""
        collector=$(pgrep -x rf-collector)
        kill -STOP $collector; {words(job)} >/dev/null; kill -CONT $collector
    """
    with guest.loaded(modules / "scheduled_gpu.ko"):
        recording = record_in(guest, out, "bash", "-ec", script)
    (row,) = recording.table("kernels")
    losses = losses_of(recording)
    assert losses["driver_events"] > 0
    assert 0 < row["calls"] == count - losses["driver_jobs"] < count
