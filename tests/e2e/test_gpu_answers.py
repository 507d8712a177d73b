"""Busy time, idle gaps, waits, transfer rates and shared GPUs, against the devices' own logs."""

import itertools
import re
from pathlib import Path

import pytest

import harness
from cuda import CUDA, FIRST_DEVICE, STEPS, needs_nvcc, needs_nvml
from gpu_stand_in import GIB, StandInNode
from harness import MPIRUN, WORKLOADS, record
from rocm import ADDRESS, DEVICE, RATE, Rocm, copy_ns, kernel_ns, rocm_fixture  # noqa: F401

pytestmark = pytest.mark.root

MICROSECOND = 1e-6
# How far a time on the host's clock may be from the device's own, for a conversion that is right.
CLOCK_ERROR_S = 200 * MICROSECOND
AMD_LIBRARIES_ON_A_BUSY_MACHINE = pytest.mark.time_limit(120)


def summary(recording):
    return " ".join(recording.summary().split())


def logged_runs(log, items):
    """The start and end of each kernel of this size, in ns, as the software GPU logged them."""
    rows = [line.split() for line in Path(log).read_text().splitlines()]
    return [(int(row[5]), int(row[6])) for row in rows if int(row[4]) == items]


def united_seconds(runs):
    total = until = 0
    for start, end in sorted(runs):
        total += max(end, until) - max(start, until)
        until = max(end, until)
    return total / 1e9


def span_seconds(runs):
    return (max(end for _, end in runs) - min(start for start, _ in runs)) / 1e9


@AMD_LIBRARIES_ON_A_BUSY_MACHINE
def test_hips_gaps_are_the_devices_own_and_name_the_code_that_ran_in_them(rocm, out):
    items, host_s, rounds = 256 * 40_000, 0.2, 3
    kernel = [f"add:1:{items}", "sync"]
    steps = [*kernel, f"host:{host_s * 1000:.0f}"] * rounds + kernel
    recording = rocm.record(out, "host:100", *steps, "host:100", SOFT_KFD_LOG="log")

    runs = logged_runs("log", items)
    gaps_s = [(after[0] - before[1]) / 1e9 for before, after in itertools.pairwise(runs)]
    (row,) = recording.table("gpu_activity")
    assert (row["device"], row["address"], row["timing"]) == (DEVICE, ADDRESS, "device")
    assert row["busy_s"] == pytest.approx((rounds + 1) * kernel_ns(items) / 1e9, abs=MICROSECOND)
    assert row["span_s"] == pytest.approx(span_seconds(runs), abs=CLOCK_ERROR_S)
    assert row["idle_s"] == pytest.approx(sum(gaps_s), abs=CLOCK_ERROR_S)
    assert row["busy_pct"] == pytest.approx(100 * row["busy_s"] / row["span_s"], abs=0.02)
    assert (row["transfer_s"], row["unknown_s"], row["untimed_calls"]) == (0, 0, 0)

    (gaps,) = recording.table("gpu_gaps")
    assert (gaps["before"], gaps["caller"], gaps["gaps"]) == ("vector_add", "step_add", rounds)
    assert gaps["max_ns"] / 1e9 == pytest.approx(max(gaps_s), abs=CLOCK_ERROR_S)

    # What it computes before its first kernel and after its last is in no gap.
    code = recording.table("gpu_idle")
    assert code[0]["function"] == "step_host"
    expected_s = rounds * host_s
    assert code[0]["idle_s"] == pytest.approx(expected_s, abs=harness.tolerance(expected_s, RATE))
    in_all = recording.stacks().through("step_host").seconds
    assert code[0]["idle_s"] < in_all - 0.05
    assert sum(each["idle_s"] for each in code) == pytest.approx(row["idle_s"], abs=1e-4)
    assert re.search(
        rf"left {DEVICE} idle for .* it ran step_host, for about .* "
        rf"in {rounds} gaps before vector_add, called from step_add\.",
        summary(recording),
    )


@AMD_LIBRARIES_ON_A_BUSY_MACHINE
@pytest.mark.full
def test_hips_waits_and_copies_have_the_names_that_the_program_called(rocm, out):
    items, size = 256 * 4_000_000, 80 << 20
    recording = rocm.record(out, f"add:1:{items}", "sync", f"copies:2:{size}")

    # From ROCm 6 on, HIP's functions jump to others that have no name in this stripped library.
    is_named = rocm.version == "5.2.3"
    longest, *others = recording.table("gpu_waits")
    assert longest["call"] == ("hipDeviceSynchronize" if is_named else "hsa_signal_wait_scacquire")
    assert longest["caller"] == "step_sync"
    assert kernel_ns(items) / 2 < longest["total_ns"]
    assert {row["caller"] for row in others} == {"step_copies"}
    copies = {row["before"] for row in recording.table("gpu_gaps")}
    assert ("hipMemcpy" in copies) == is_named
    (back,) = [row for row in recording.table("transfers") if row["direction"] == "device_to_host"]
    assert back["bytes_per_s"] == pytest.approx(size / copy_ns(size) * 1e9, rel=1e-4)


@needs_nvcc
def test_a_host_that_waits_for_a_long_kernel_is_said_to_be_blocked(out):
    recording = record(out, STEPS, "long=1000", "wait", "copies", rate=RATE)

    (row,) = recording.table("gpu_activity")
    copied_s = ((4 + 2 + 1 << 20) + 4096 + 1000) / 1e9
    assert row["transfer_s"] == pytest.approx(copied_s, abs=CLOCK_ERROR_S)
    assert row["busy_s"] == pytest.approx(1 + copied_s, abs=CLOCK_ERROR_S)
    waits = recording.table("gpu_waits")
    assert [(each["call"], each["caller"], each["calls"]) for each in waits] == [
        ("cudaDeviceSynchronize", "wait_for_device", 1),
        ("cudaMemcpy", "copy_all_ways", 2),
    ]
    assert row["blocked_s"] == pytest.approx(sum(w["total_ns"] for w in waits) / 1e9, abs=1e-5)
    assert 0.5 < row["blocked_s"] < row["span_s"] + 1
    assert {each["bytes_per_s"] for each in recording.table("transfers")} == {10**9}
    assert re.search(
        rf"was blocked for \S+ m?s waiting for {FIRST_DEVICE}, longest in cudaDeviceSynchronize, "
        "called from wait_for_device",
        summary(recording),
    )


@pytest.mark.full
def test_level_zero_has_the_same_answers(out):
    driver = {"ZE_ENABLE_ALT_DRIVERS": WORKLOADS / "level_zero-driver.so"}
    recording = record(out, WORKLOADS / "level_zero-steps", "immediate", rate=RATE, env=driver)

    (row,) = recording.table("gpu_activity")
    in_kernels_s = sum(kernel["total_ns"] or 0 for kernel in recording.table("kernels")) / 1e9
    assert in_kernels_s == pytest.approx(0.05 + 100 * 20e-6 + 15 * 100e-6, rel=0.01)
    assert row["busy_s"] == pytest.approx(in_kernels_s, rel=0.01)
    assert row["busy_s"] + row["idle_s"] == pytest.approx(row["span_s"], abs=2 * MICROSECOND)
    (wait,) = recording.table("gpu_waits")
    assert (wait["call"], wait["caller"]) == ("zeEventHostSynchronize", "immediate")


def record_on_nvidia_node(work, out, devices):
    """A rank for each of the devices, on a node with the two GPUs of the stand-in driver."""
    node = StandInNode(work / "node")
    for minor, address in enumerate(["0000:17:00.0", "0000:2a:00.0"]):
        answers = {"handle": "", "memory": f"{80 * GIB} 0", "processes": "", "load_percent": 0}
        gpu = node.nvidia(address, minor)
        gpu.set({f"answers/nvml_{name}": value for name, value in answers.items()})
    job = [*MPIRUN["mpich"]]
    for device in devices:
        job += ["-n", 1, STEPS, f"device={device}", "long=50", "wait", ":"]
    command = ["env", "-u", "LD_PRELOAD", "HWLOC_COMPONENTS=-opencl", *job[:-1]]
    return record(out, *command, rate=RATE, prefix=node.prefix, env={"LD_LIBRARY_PATH": CUDA})


def placements(recording):
    rows = recording.table("gpu_placement")
    return [(row["address"], row["state"], row["ranks"], row["spare_gpus"]) for row in rows]


@needs_nvcc
@needs_nvml
def test_ranks_that_share_a_gpu_beside_an_idle_one_are_named(work, out):
    recording = record_on_nvidia_node(work, out, [1, 1, 1])

    assert placements(recording) == [
        ("0000:17:00.0", "idle", None, None),
        ("0000:2a:00.0", "shared", "0-2", 1),
    ]
    assert (
        "Ranks 0-2 shared the GPU at 0000:2a:00.0 on localhost, while the one at 0000:17:00.0 "
        "stood idle."
    ) in summary(recording)
    rows = recording.table("gpu_activity")
    assert [(row["rank"], row["busy_s"]) for row in rows] == [(0, 0.05), (1, 0.05), (2, 0.05)]


@needs_nvcc
@needs_nvml
@pytest.mark.full
def test_ranks_that_share_because_no_gpu_is_left_are_not_blamed(work, out):
    recording = record_on_nvidia_node(work, out, [0, 1, 1])

    assert placements(recording) == [
        ("0000:17:00.0", "used", "0", None),
        ("0000:2a:00.0", "shared", "1-2", 0),
    ]
    assert "stood idle" not in summary(recording) + recording.summary("--ranks", "1,2")


@AMD_LIBRARIES_ON_A_BUSY_MACHINE
@pytest.mark.full
def test_hip_ranks_that_see_one_of_two_gpus_share_it(work, out):
    rocm, node = Rocm(), StandInNode(work / "node")
    for address in (ADDRESS, "0000:04:00.0"):
        node.amdgpu(address).set({"answers/load_percent": 0})
    job = ["env", "-u", "LD_PRELOAD", *MPIRUN["mpich"], "-n", 2]
    job += rocm.job(rocm.folder / "hip-ranks")
    recording = record(out, *job, rate=RATE, prefix=node.prefix)

    assert placements(recording) == [
        (ADDRESS, "shared", "0-1", 1),
        ("0000:04:00.0", "idle", None, None),
    ]


@pytest.mark.full
@pytest.mark.time_limit(120)
def test_opencl_kernels_that_overlap_are_busy_time_once(out, scratch):
    rounds = 5
    pocl = {"POCL_CACHE_DIR": scratch(), "POCL_WORK_GROUP_SPECIALIZATION": 0, "HOME": scratch()}
    recording = record(out, WORKLOADS / "answers" / "pacing", rounds, 0.1, rate=RATE, env=pocl)

    told = {"call": [], "wait": [], "run": []}
    for kind, start, end in map(str.split, recording.result.stdout.splitlines()):
        told[kind].append((int(start), int(end)))
    # OpenCL places a kernel by its call, so it is early by at most the length of that.
    error_s = united_seconds(told["call"]) + CLOCK_ERROR_S
    (row,) = recording.table("gpu_activity")
    assert row["busy_s"] == pytest.approx(united_seconds(told["run"]), abs=error_s)
    assert row["span_s"] == pytest.approx(span_seconds(told["run"]), abs=error_s)
    (wait,) = recording.table("gpu_waits")
    assert (wait["call"], wait["caller"], wait["calls"]) == ("clFinish", "await", 2 * rounds)
    assert united_seconds(told["wait"]) / 2 < row["blocked_s"] <= united_seconds(told["wait"])
    assert recording.table("gpu_idle")[0]["function"] == "prepare_input"
