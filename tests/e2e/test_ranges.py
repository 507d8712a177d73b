"""ROCTx and NVTX ranges are the outermost frames of GPU work and of CPU samples."""

import os
import signal
import subprocess
from collections import Counter

import pytest

import harness
from cuda import CUDA, needs_nvcc
from harness import BUILD, WORKLOADS, Recording, record
from rocm import Rocm

pytestmark = pytest.mark.root

RANGES = CUDA / "ranges"
ROCTX_USER = WORKLOADS / "answers" / "roctx-user"
AMDS_ROCTX = BUILD / "roctx"
SPIN_SECONDS = 0.03

# Each function of a workload, and the ranges that it runs in.
NVTX_PLACES = {
    "in_none": (),
    "in_outer": ("outer",),
    "in_inner": ("outer", "inner"),
    "in_thread": ("thread",),
    "in_all_kinds": ("solver:registered", "é€\U0001d54f", "io:wide", "a:b\\x0a"),
    "in_what_is_left": ("é€\U0001d54f", "io:wide"),
    "in_started": ("outer", "first", "second", "third", "solver:fourth"),
    "in_what_was_not_ended": ("second",),
}
# The range that it pushes before HIP starts is unseen.
ROCTX_PLACES = {
    "in_none": (),
    "in_outer": ("outer",),
    "in_inner": ("outer", "inner"),
    "in_library": ("outer", "library"),
    "in_started": ("started",),
}


def ranges_of(frames):
    return tuple(name.removesuffix("_[r]") for name in frames if name.endswith("_[r]"))


def places(stacks):
    """For each function of the workload, all the nests of ranges that it was seen in."""
    seen = {}
    for frames, _ in stacks.entries:
        ranges = ranges_of(frames)
        assert ranges_of(frames[: len(ranges)]) == ranges
        for name in frames:
            if name.startswith("in_") and not name.endswith("]"):
                seen.setdefault(name, set()).add(ranges)
    return seen


def assert_places(stacks, expected):
    assert places(stacks) == {name: {ranges} for name, ranges in expected.items()}


def launches(recording):
    return recording.stacks("--metric", "launches")


def summary(recording):
    return " ".join(recording.summary().split())


@needs_nvcc
def test_nvtx_ranges_of_every_kind_hold_their_kernels_and_their_cpu_time(out):
    recording = record(out, RANGES, "nest", harness.SPINNER, SPIN_SECONDS)

    assert recording.result.stdout == harness.run(RANGES, "nest").stdout
    assert_places(launches(recording), NVTX_PLACES)
    stacks = recording.stacks()
    assert_places(stacks, NVTX_PLACES | {"in_child": ("outer", "child")})
    assert stacks.through("plain_work").entries
    assert not stacks.through("plain_work").matching(r"_\[r\]").entries
    (inner,) = [row for row in recording.table("functions") if row["function"] == "inner"]
    assert (inner["module"], inner["kind"], inner["self_s"]) == ("NVTX", "range", 0)
    assert abs(inner["total_s"] - SPIN_SECONDS) < harness.tolerance(SPIN_SECONDS)
    assert "NVTX: a thread had more than 64 ranges open" in summary(recording)
    assert "named range" in recording.export("svg")


@needs_nvcc
@pytest.mark.full
def test_numbered_ranges_are_bounded_and_lose_no_kernel(out):
    recording = record(out, RANGES, "number", 1500, rate=99)

    counts = Counter()
    for frames, millions in launches(recording).entries:
        counts[ranges_of(frames)] += round(millions * 1e6)
    assert counts == {(f"step {n}.",): 1 for n in range(1024)} | {("[other range]",): 1500 - 1024}
    assert "Keep step numbers and the like out of their names" in summary(recording)


@needs_nvcc
@pytest.mark.full
def test_samples_lack_their_range_rather_than_have_a_wrong_one_when_the_ring_fills(out):
    process = harness.start_recording(out, RANGES, "flood", 200_000, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "paused\n"
    (collector,) = harness.wait_for_descendants(process.pid, "rf-collector")
    os.kill(collector, signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "paused\n"
    finally:
        os.kill(collector, signal.SIGCONT)
    recording = Recording(out, harness.finish(process, stdin_text="\n"))

    expected = {"in_outer": ("outer",), "in_none": (), "in_thread": ("thread",)}
    assert_places(launches(recording), expected)
    assert_places(recording.stacks(), expected | {"in_thread": ()})
    assert "some CPU samples lack theirs" in summary(recording)


@needs_nvcc
@pytest.mark.full
def test_the_users_own_nvtx_tool_stays(out):
    script = 'echo "$NVTX_INJECTION64_PATH"; exec "$0" number 2'
    theirs = {"NVTX_INJECTION64_PATH": "/their/tool.so"}
    recording = record(out, "sh", "-c", script, RANGES, env=theirs, rate=99)

    assert recording.result.stdout == "/their/tool.so\n"
    assert [ranges_of(frames) for frames, _ in launches(recording).entries] == [()]


@pytest.mark.parametrize("library", ["stand-in", pytest.param("AMD's", marks=pytest.mark.full)])
def test_roctx_ranges_are_seen_beside_the_programs_own_tracer(out, library):
    if library == "AMD's" and not (AMDS_ROCTX / "libroctx64.so.4").exists():
        pytest.skip("AMD's libroctx64 needs 'tools/setup full' on Debian")
    folder = AMDS_ROCTX if library == "AMD's" else ROCTX_USER.parent
    job = Rocm().job(ROCTX_USER, ROCTX_USER.with_suffix(".so"), LD_LIBRARY_PATH=folder)
    recording = record(out, *job)

    assert recording.result.stdout.split("\n") == ["1", "2", "2", "2", "-1", "9 calls traced", ""]
    assert recording.sql("SELECT 1 FROM modules WHERE kind = 'range' AND path = 'ROCTx'")
    assert_places(launches(recording), ROCTX_PLACES)
    assert_places(recording.stacks(), ROCTX_PLACES)
    assert "ROCTx:" not in summary(recording)
