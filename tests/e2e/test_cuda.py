"""CUDA when launched: nvcc's programs on stand-ins for the driver, the runtime and CUPTI."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cuda import (
    CUDA,
    DOUBLE_STENCIL,
    FIRST_DEVICE,
    FLOAT_STENCIL,
    FROM_PYTHON,
    SECOND_DEVICE,
    SHAPES,
    STEPS,
    Steps,
    needs_nvcc,
)
from harness import MPIRUN, RANKFLAME, Recording, finish, record, run, start_recording, wait_for

MIB = 1 << 20
UNSEEN = "CUDA: Kernels and copies are unseen, since "
OWN_PROFILER = """
import ctypes, sys
folder, way = sys.argv[1:]
step = ctypes.CDLL(f"{folder}/steps.so").take_step
if way == "loaded early":
    ctypes.CDLL(f"{folder}/client.so")
step(b"add=4")
step(b"wait")
if way == "by dlsym":
    cupti, handle = ctypes.CDLL("libcupti.so.13"), ctypes.c_void_p()
    assert cupti.cuptiSubscribe(ctypes.byref(handle), cupti.cuptiGetVersion, None) == 0
    cupti.cuptiUnsubscribe(handle)
client = ctypes.CDLL(f"{folder}/client.so")
client.start_profiler()
step(b"add=7")
step(b"wait")
print(client.stop_profiler())
"""

pytestmark = needs_nvcc
root = pytest.mark.root


def rows(recording, table, *columns):
    return sorted(tuple(row[column] for column in columns) for row in recording.table(table))


def kernels(recording, *columns):
    return rows(recording, "kernels", *columns)


def summary(recording):
    return " ".join(recording.summary().split())


def losses(recording):
    return dict(recording.sql("SELECT cause, sum(count) FROM losses GROUP BY cause"))


def count_under(recording, *path):
    stacks = recording.stacks("--metric", "launches").complete().through(*path)
    return round(stacks.seconds * 1e6)


def test_our_declarations_and_occupancy_are_nvidias():
    assert int(re.fullmatch(r"(\d+) checks\n", run(CUDA / "declarations").stdout)[1]) > 300


@root
def test_each_rank_has_its_kernels_with_sizes_times_resources_and_stacks(out):
    rank = "$OMPI_COMM_WORLD_RANK"
    script = f'exec "$0" device={rank} add=$((100 + {rank})) shapes too-wide wait'
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, "sh", "-c", script, STEPS)

    expected = []
    for rank, device in enumerate([FIRST_DEVICE, SECOND_DEVICE]):
        adds = 100 + rank
        expected.append((rank, device, "vector_add", "2048", "256", adds, 0, adds * 2000))
        expected.append((rank, device, "plain_c", "2048", "2048", 0, 1, None))
        expected += [(rank, device, *shape, 1, 0, ns) for *shape, ns in SHAPES]
    columns = ["rank", "device", "kernel", "global_items", "group_items", "calls", "failed_calls"]
    assert kernels(recording, *columns, "total_ns") == sorted(expected)

    by_name = {row["kernel"]: row for row in recording.table("kernels", "--ranks", 1)}
    resources = ["vector_registers", "lds_bytes", "scratch_bytes", "occupancy_pct"]
    # 40 registers allow 48 of 64 warps. 102 KiB allow two groups, of one warp each.
    assert [by_name["vector_add"][name] for name in resources] == [40, 1024, 16, 75]
    assert [by_name[FLOAT_STENCIL][name] for name in resources] == [40, 101 << 10, 16, 3]
    places = "SELECT DISTINCT device, address, queue FROM gpu_operations WHERE queue ORDER BY 1"
    assert recording.sql(places) == [
        (FIRST_DEVICE, "0000:17:00.0", 7),
        (SECOND_DEVICE, "0000:2a:00.0", 8),
    ]

    assert count_under(recording, "main", "take_step", "add_vectors") == 201
    assert count_under(recording, "main", "take_step", "launch_shapes") == 10
    assert not {"on_call"} & recording.stacks("--metric", "gpu").names
    assert not losses(recording) and "unseen" not in summary(recording)


@root
def test_copies_graphs_threads_and_the_drivers_own_launches(out):
    steps = ["copies", "capture", "replay=30", "threads=500", "function=jitted", "launch=4"]
    recording = record(out, STEPS, *steps, "fork", "wait")
    assert kernels(recording, "kernel", "global_items", "calls", "total_ns") == [
        ("jitted", "80x12x4", 4, 4 * 6000),
        (DOUBLE_STENCIL, "2048", 30, 30 * 9000),
        (FLOAT_STENCIL, "2048", 30, 30 * 7000),
        ("vector_add", "2048", 2000, 2000 * 2000),
    ]
    on_device = 3 * MIB + 30 * 512
    assert rows(recording, "transfers", "direction", "calls", "bytes", "total_ns") == [
        ("device_to_device", 32, on_device, on_device),
        ("device_to_host", 1, 1000, 1000),
        ("fill", 1, 4096, 4096),
        ("host_to_device", 1, 4 * MIB, 4 * MIB),
    ]
    in_graph = recording.stacks("--metric", "gpu").through(f"{FLOAT_STENCIL}_[g]")
    assert in_graph.through("take_step", "replay_graph", "cudaGraphLaunch").entries
    assert not in_graph.through("capture_graph").entries
    assert not losses(recording)


@root
@pytest.mark.full
def test_a_wait_lasts_until_the_device_is_done_and_a_launch_waits_in_its_stream(out):
    recording = record(out, STEPS, "long=200", "add=1", "wait", "copies")
    waits = dict(
        recording.sql(
            "SELECT functions.name, count(*) FROM gpu_operations"
            " JOIN locations ON locations.id = location JOIN functions ON functions.id = function"
            " WHERE direction = 'wait' GROUP BY 1"
        )
    )
    assert set(waits) == {"cuCtxSynchronize", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2"}
    queued = dict(kernels(recording, "kernel", "queued_ns"))
    assert 0 < queued["vector_add"] <= 201e6


@root
def test_allocations_have_their_sites_and_end_with_their_context(out):
    steps = ["keep", "borrow", "reset", "device=1", "keep"]
    recording = record(out, STEPS, *steps)
    sites = {}
    for row in recording.table("memory"):
        if row["kind"] == "device":
            figures = row["peak_bytes"], row["live_bytes"], row["allocated_bytes"]
            before = sites.get(row["function"], (0, 0, 0))
            sites[row["function"]] = tuple(map(sum, zip(before, figures, strict=True)))
    assert sites == {
        "allocate_for_good": (65 * MIB, 65 * MIB, 130 * MIB),
        "allocate_briefly": (256 * MIB, 0, 256 * MIB),
    }


@root
def test_a_runtime_that_python_loads_late_is_seen_while_it_still_runs(out):
    recorder = start_recording(out, *FROM_PYTHON, stdin=subprocess.PIPE)
    job = Steps(recorder).take("add=25", "wait")

    def calls_so_far():
        report = run(RANKFLAME, "report", "--table", "kernels", "--format", "csv", out, status=None)
        return "vector_add,2048,256,25," in report.stdout

    wait_for(calls_so_far)
    job.take("long=60000")
    recording = Recording(out, finish(recorder))
    assert kernels(recording, "kernel", "calls", "untimed_calls", "total_ns") == [
        ("plain_c", 1, 1, None),
        ("vector_add", 25, 0, 50000),
    ]
    assert count_under(recording, "ffi_call") == 26


@root
@pytest.mark.parametrize(
    ("oddity", "said", "lost"),
    [
        ("version=140000", UNSEEN + "version 140000 of CUPTI is not known", 0),
        pytest.param("taken", UNSEEN + "another tool has CUPTI", 0, marks=pytest.mark.full),
        ("odd-layout", "a record of CUPTI's was not understood", 10),
        pytest.param("odd-kind", "was not understood (kind", 10, marks=pytest.mark.full),
        pytest.param("version=17", "version 17 of CUPTI is not known", 0, marks=pytest.mark.full),
    ],
)
def test_a_cupti_that_cannot_be_used_is_named_and_the_job_goes_on(out, oddity, said, lost):
    recording = record(out, STEPS, "add=10", "wait", "time=1", env={"CUPTI_STAND_IN": oddity})
    assert len(recording.result.stdout.split()) == 2
    assert said in summary(recording)
    assert recording.table("kernels") == []
    assert bool(losses(recording).get("gpu_unreported")) == bool(lost)


@root
def test_a_cupti_that_is_newer_than_the_driver_is_never_called(out):
    settings = ["CUDA_STAND_IN_VERSION=12080", "CUPTI_STAND_IN=deadly"]
    recording = record(out, "env", f"LD_PRELOAD={CUDA}/libcupti.so.13", *settings, STEPS, "add=3")
    assert "its libcupti is of CUDA 13, and the driver only of CUDA 12" in summary(recording)


@root
@pytest.mark.parametrize(
    "way",
    ["loaded early", *(pytest.param(way, marks=pytest.mark.full) for way in ("late", "by dlsym"))],
)
def test_a_profiler_of_the_jobs_own_is_left_cupti(out, way):
    job = ["/usr/bin/python3", "-c", OWN_PROFILER, CUDA, way]
    recording = record(out, *job, env={"LD_LIBRARY_PATH": CUDA})
    assert recording.result.stdout == "7\n"
    assert kernels(recording, "kernel", "calls", "total_ns") == [("vector_add", 4, 8000)]
    assert "The job called cuptiSubscribe for a profiler of its own" in summary(recording)
    assert not losses(recording)


def without_stand_in_cupti(work):
    for name in "steps", "libcuda.so.1", "libcudart-stand-in.so":
        shutil.copy(CUDA / name, work)
    return work / "steps"


@root
@pytest.mark.full
def test_cupti_is_looked_for_in_the_toolkit_and_missed_with_a_cure(work):
    steps = without_stand_in_cupti(work)
    hide_system = ["unshare", "--mount", "sh", "-c"]
    hide_system += ['mount --bind /dev/null /etc/ld.so.cache && exec "$@"', "sh"]
    job = [*hide_system, steps, "add=3", "wait"]
    missed = record("missed", *job, env={"CUDA_HOME": work})
    assert UNSEEN + "no libcupti was found" in summary(missed)

    Path("extras/CUPTI/lib64").mkdir(parents=True)
    shutil.copy(CUDA / "libcupti.so.13", "extras/CUPTI/lib64")
    found = record("found", *job, env={"CUDA_HOME": work})
    assert kernels(found, "kernel", "calls") == [("vector_add", 3)]


@root
@pytest.mark.full
def test_the_real_cupti_loads_and_its_refusal_of_this_driver_is_told(work, out):
    if not Path("/usr/local/cuda/lib64/libcupti.so.13").exists():
        pytest.skip("needs a CUDA 13 toolkit in /usr/local/cuda")
    recording = record(out, without_stand_in_cupti(work), "add=3", "wait")
    assert re.search(UNSEEN + r"CUPTI answered CUPTI_ERROR_\w+", summary(recording))


@root
@pytest.mark.full
def test_launches_whose_records_never_come_are_counted_as_lost(work):
    hoarding = {"CUPTI_STAND_IN": "hoarding"}
    killed = record("killed", STEPS, "capture", "add=7", "die", env=hoarding, status=-9)
    assert losses(killed) == {"gpu_unreported": 7}

    dropping = record("dropping", STEPS, "add=10", "wait", env={"CUPTI_STAND_IN": "dropping"})
    assert kernels(dropping, "calls") == [(5,)]
    assert losses(dropping) == {"gpu_unreported": 5}
    assert "CUPTI had no room" in summary(dropping)


@root
@pytest.mark.full
def test_another_tools_injection_is_left_in_place(out):
    theirs = {"CUDA_INJECTION64_PATH": "/their/tool.so"}
    script = 'echo "$CUDA_INJECTION64_PATH"; exec "$0" add=1'
    recording = record(out, "sh", "-c", script, STEPS, env=theirs)
    assert recording.result.stdout == "/their/tool.so\n"
    assert "leave CUDA_INJECTION64_PATH to rankflame" in summary(recording)


@root
@pytest.mark.full
def test_kernels_that_kernels_launch_are_left_out_with_a_note(out):
    recording = record(out, STEPS, "add=6", "wait", env={"CUPTI_STAND_IN": "nested"})
    assert kernels(recording, "kernel", "calls", "total_ns") == [("vector_add", 6, 12000)]
    assert "Kernels that other kernels launched have no rows" in summary(recording)


@root
@pytest.mark.full
def test_a_flush_of_more_than_the_ring_holds_loses_no_count(out):
    recording = record(out, STEPS, "add=300000", "wait", env={"CUPTI_STAND_IN": "hoarding"})
    assert kernels(recording, "calls", "total_ns") == [(300000, 300000 * 2000)]
    assert not losses(recording)


@root
@pytest.mark.full
def test_work_whose_call_was_not_announced_has_its_time_and_no_stack(out):
    recording = record(out, STEPS, "add=6", "wait", env={"CUPTI_STAND_IN": "silent"})
    assert kernels(recording, "kernel", "calls", "total_ns", "queued_ns") == [
        ("vector_add", 6, 12000, None)
    ]
    names = recording.stacks("--metric", "gpu").names
    assert names == {"[truncated]", "[unknown]", "vector_add_[g]"}


@root
@pytest.mark.full
@pytest.mark.parametrize(
    ("oddity", "verdict"),
    [("", "works: .* 5 were timed"), ("taken", "fails: .* 0 were timed.*another tool has CUPTI")],
)
def test_doctor_launches_kernels(oddity, verdict):
    env = {"LD_LIBRARY_PATH": CUDA, "CUPTI_STAND_IN": oddity, "OCL_ICD_VENDORS": "/nonexistent"}
    rows = json.loads(run(RANKFLAME, "doctor", "--format", "json", env=env, status=None).stdout)
    parts = {row["part"]: f"{row['status']}: {row['detail']}" for row in rows}
    assert re.match(verdict, parts["CUDA"])
    assert (
        parts["CUDA, attached"] == "works: 5 kernels ran on Stand-in H100, of which 5 were counted"
    )


@pytest.mark.full
def test_ptxas_accepts_the_kernel_that_doctor_launches(work):
    Path("trial.ptx").write_bytes(re.search(rb"\.version 6[^\0]+", RANKFLAME.read_bytes())[0])
    run(CUDA / "ptxas", "-arch=sm_90", "-o", "trial.cubin", "trial.ptx")
    assert " T trial\n" in run("nm", "trial.cubin").stdout
