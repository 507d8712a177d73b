"""SYCL's kernels have the names and ranges of the source, on whichever back end they run."""

import re

import pytest

import harness
from cluster import installed
from harness import REPOSITORY, WORKLOADS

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
@pytest.mark.time_limit(600)
def test_a_real_program_on_intels_cpu_runtime(out, work):
    home = installed("sycl").resolve()
    source = REPOSITORY / "tests/workloads/sycl/kernels.cpp"
    compiler = ["micromamba", "run", "-p", home, "icpx", "-fsycl", "-O2"]
    environment = {"HOME": work, "SYCL_PARALLEL_FOR_RANGE_ROUNDING_TRACE": 1}
    harness.run(*compiler, source, "-o", "kernels", f"-Wl,-rpath,{home}/lib", env=environment)
    recording = harness.record(out, work / "kernels", rate=199, env=environment)
    found = launches(recording)

    assert recording.result.stdout == harness.run(work / "kernels", env=environment).stdout
    assert {row for row in found if row[1]} == {
        ("VecAdd", "4096", "4096", 10),
        ("app::Scale<float, 3>", "256", "256", 1),
        ("Prime", "1021", "1021", 1),
        ("Prime", "1031", "1056", 1),
        ("Prime", "10007", "10016", 1),
        ("Prime2D", "1031x7", "7x1056", 1),
        ("Grid2D", "64x32", "32x64", 1),
        ("Grid3D", "1x8x4", "4x8x1", 1),
        ("Tiled", "64x32", "32x64", 1),
        ("main::Inline", "1033", "1056", 1),
        ("main::{lambda#2}::{lambda#1}", "512", "512", 1),
        ("main::{lambda#3}::{lambda#1}", "1039", "1056", 1),
        ("Buffered", "1049", "1056", 1),
    }
    assert {row[0] for row in found if not row[1]} == {"Sum"}
    # The runtime's own account of what it rounded.
    assert set(re.findall(r"from (\d+) to (\d+)", recording.result.stdout)) == {
        (written.split("x")[0], launched.split("x")[-1])
        for _, written, launched, _ in found
        if written and written.split("x") != launched.split("x")[::-1]
    }
    assert not any(row["untimed_calls"] for row in recording.table("kernels"))
    prime = recording.stacks("--metric", "launches").through("Prime_[g]")
    assert prime.through("main", "awkward_sizes").entries == prime.entries != []
