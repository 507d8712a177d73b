"""SYCL's kernels have the names and ranges of the source, on whichever back end they run."""

import re
import shutil

import pytest

import harness
from cluster import installed
from cuda import STEPS as CUDA_STEPS
from cuda import needs_nvcc
from harness import REPOSITORY, WORKLOADS
from rocm import Rocm

pytestmark = pytest.mark.root

WRAPPED = "_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI{}EE"


def launches(recording):
    columns = ["kernel", "range_items", "global_items", "calls"]
    return {tuple(row[column] for column in columns) for row in recording.table("kernels")}


def summary(recording):
    return " ".join(recording.summary().split())


def test_on_opencl(out, work):
    environment = {"POCL_CACHE_DIR": work, "POCL_WORK_GROUP_SPECIALIZATION": 0, "HOME": work}
    recording = harness.record(out, WORKLOADS / "sycl-on-opencl", rate=199, env=environment)

    assert launches(recording) == {
        ("Grid2D", "64x32", "32x64", 1),
        ("Prime", "1021", "1021", 1),
        ("Prime", "1031", "1056", 1),
        ("Prime", "1031x7", "7x1056", 1),
    }
    text = summary(recording)
    assert "Grid2D 64x32 32x64 reversed" in text and "Prime 1031 1056 rounded up" in text
    assert "Prime 1031x7 7x1056 reversed, rounded up" in text
    assert "last index varies fastest" in text and "extra work-items do nothing" in text
    assert "was not seen" not in text
    leaves = {frames[-1] for frames, _ in recording.stacks("--metric", "launches").entries}
    assert leaves == {"Grid2D_[g]", "Prime_[g]"}


def test_on_level_zero(out, work):
    pointer = 0x7F0000001000
    (work / "launches").write_text(
        "_ZTS6Grid2D 1 16 32 4\n"
        f"{WRAPPED.format('5Prime')} 33 1 32 1 1031 {pointer}\n"
        f"{WRAPPED.format('7Prime2D')} 1 33 7 32 1031 7\n"
        f"{WRAPPED.format('4Huge')} {(1 << 27) - 1} 1 32 1 {1 << 33}\n"
        f"{WRAPPED.format('7Unclear')} 33 1 32 1 {pointer}\n"
        "plain 1 16 32 4 1031\n"
    )
    with open(work / "launches") as lines:
        recording = harness.record(
            out,
            *(WORKLOADS / "level_zero-steps", "as_told"),
            env={"ZE_ENABLE_ALT_DRIVERS": WORKLOADS / "level_zero-driver.so"},
            stdin=lines,
        )

    assert launches(recording) == {
        ("Grid2D", "64x32", "32x64", 1),
        ("Prime", "1031", "1056", 1),
        ("Prime2D", "1031x7", "7x1056", 1),
        ("Huge", "8589934592", "4294967264", 1),
        ("Unclear", None, "1056", 1),
        ("plain", None, "32x64", 1),
    }
    text = summary(recording)
    assert "Huge 8589934592 4294967264 cut" in text
    assert "The range<> of some SYCL kernels was not seen" in text


@pytest.mark.full
def test_on_hip(out):
    script = REPOSITORY / "tests/workloads/sycl/on_hip.py"
    program = ["/usr/bin/python3", script, "libamdhip64.so.5", WORKLOADS / "sycl-on-hip.hsaco"]
    recording = harness.record(out, *Rocm().job(*program), rate=199)

    assert launches(recording) == {("Grid2D", "64x32", "32x64", 1), ("Prime", "1031", "1056", 1)}


@needs_nvcc
def test_on_cuda(out):
    names = ["_ZTS6Grid3D", "_ZTS6Grid3D_with_offset", WRAPPED.format("5Prime")]
    steps = [step for name in names for step in (f"function={name}", "launch=1")]
    recording = harness.record(out, CUDA_STEPS, *steps, "wait", rate=199)

    assert launches(recording) == {
        ("Grid3D", "4x12x80", "80x12x4", 2),
        ("Prime", None, "80x12x4", 1),
    }
    assert "The range<> of some SYCL kernels was not seen" in summary(recording)


# Of kernels.cpp: the kernel, its range<>, what was launched, and how often.
REAL_LAUNCHES = {
    ("VecAdd", "4096", "4096", 10),
    ("app::Scale<float, 3>", "256", "256", 1),
    ("Prime", "1021", "1021", 1),
    ("Prime", "1031", "1056", 1),
    ("Prime", "10007", "10016", 1),
    ("Prime2D", "1031x7", "7x1056", 1),
    ("Grid2D", "64x32", "32x64", 1),
    ("Tiled", "64x32", "32x64", 1),
    ("main::Inline", "1033", "1056", 1),
    ("main::{lambda#2}::{lambda#1}", "512", "512", 1),
    ("main::{lambda#3}::{lambda#1}", "1039", "1056", 1),
    ("Buffered", "1049", "1056", 1),
}


@pytest.fixture(scope="module")
def real_program(scratch):
    home, program = installed("sycl").resolve(), scratch() / "kernels"
    source = REPOSITORY / "tests/workloads/sycl/kernels.cpp"
    compiler = ["micromamba", "run", "-p", home, "icpx", "-fsycl", "-O2"]
    harness.run(
        *compiler, source, "-o", program, f"-Wl,-rpath,{home}/lib", env={"HOME": program.parent}
    )
    return program


def check_real_program(out, program, environment, three_dimensions):
    environment = environment | {"HOME": out.parent, "SYCL_PARALLEL_FOR_RANGE_ROUNDING_TRACE": 1}
    recording = harness.record(out, program, rate=199, env=environment)
    found = launches(recording)

    assert recording.result.stdout == harness.run(program, env=environment).stdout
    assert "unharmed" in recording.result.stdout
    assert {row for row in found if row[1]} == REAL_LAUNCHES | {("Grid3D", *three_dimensions, 1)}
    assert {row[0] for row in found if not row[1]} == {"Sum"}
    # The runtime's own account of what it rounded.
    assert set(re.findall(r"from (\d+) to (\d+)", recording.result.stdout)) == {
        (written.split("x")[0], launched.split("x")[-1])
        for _, written, launched, _ in found
        if written and written.split("x") != launched.split("x")[::-1]
    }
    prime = recording.stacks("--metric", "launches").through("Prime_[g]")
    assert prime.through("main", "awkward_sizes").entries == prime.entries != []

    transfers = recording.table("transfers")
    # The reduction may clear a counter of 4 bytes.
    assert {row["direction"]: row["bytes"] // 10 * 10 for row in transfers} == {
        "host_to_device": 40_000,
        "device_to_device": 30_000,
        "device_to_host": 20_000,
        "fill": 10_000,
    }
    assert not any(row["untimed_calls"] for row in recording.table("kernels") + transfers)
    held = [row for row in recording.table("memory") if row["kind"] == "device"]
    largest = max(held, key=lambda row: row["peak_bytes"])
    assert (largest["function"], largest["peak_bytes"]) == ("move_bytes", 1 << 24)
    return recording


def check_other_queues(out, program, environment):
    recording = harness.record(
        out, program, "queues", rate=199, env=environment | {"HOME": out.parent}
    )
    assert launches(recording) >= {("Unordered", "64", "64", 20), ("Profiled", "1", "1", 5)}
    rows = {row["kernel"]: row for row in recording.table("kernels")}
    assert not any(row["untimed_calls"] for row in rows.values())
    assert int(recording.result.stdout) == pytest.approx(rows["Profiled"]["total_ns"], rel=0.01)
    return recording


@pytest.mark.full
@pytest.mark.time_limit(600)
def test_a_real_program_on_intels_cpu_runtime(work, real_program):
    check_real_program(work / "out", real_program, {}, ("1x8x4", "4x8x1"))
    recording = check_other_queues(work / "queues", real_program, {})
    assert "asked for command buffers" in summary(recording)


@pytest.mark.full
@pytest.mark.time_limit(600)
@pytest.mark.parametrize(
    "adapter",
    [
        {"SYCL_UR_USE_LEVEL_ZERO_V2": 0, "UR_L0_USE_IMMEDIATE_COMMANDLISTS": 0},
        {"SYCL_UR_USE_LEVEL_ZERO_V2": 0, "UR_L0_USE_IMMEDIATE_COMMANDLISTS": 1},
        {"SYCL_UR_USE_LEVEL_ZERO_V2": 1},
    ],
    ids=["regular", "immediate", "counters"],
)
def test_a_real_program_on_level_zero(out, work, real_program, adapter):
    """Away from conda's folder, the loader finds its layers as a distribution's does."""
    for name in "libze_loader.so.1", "libze_tracing_layer.so.1":
        shutil.copy(installed("level-zero") / "lib" / name, work)
    environment = adapter | {
        "LD_LIBRARY_PATH": work,
        "ONEAPI_DEVICE_SELECTOR": "level_zero:0",
        "ZE_ENABLE_ALT_DRIVERS": WORKLOADS / "level_zero-driver.so",
    }
    recording = check_real_program(out, real_program, environment, ("8x4", "4x8"))
    rows = recording.table("kernels")
    assert {row[end] for row in rows for end in ("min_ns", "max_ns")} == {5_000_000}

    # The runtime keeps the graph's list, and so the agent's events, until tracing has ended.
    recording = check_other_queues(
        work / "queues", real_program, environment | {"STAND_IN_LEAKS": 1}
    )
    assert launches(recording) >= {("First", "1031", "1056", 5), ("Second", "1", "1", 5)}
