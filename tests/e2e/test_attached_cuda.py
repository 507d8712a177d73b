"""Probes on CUDA's launch calls, in nvcc's programs: each launch counts once, under its name."""

import re
import shutil
import signal
import subprocess
from collections import Counter

import pytest

import attaching
from cuda import CUDA, FROM_PYTHON, SHAPES, STEPS, Steps, needs_nvcc
from harness import WORKLOADS, Recording, finish, run, start

pytestmark = [pytest.mark.root, needs_nvcc]

# Probes in the stand-in driver, after the program's one cuModuleGetFunction, and in a runtime.
IN_DRIVER_AND_PROGRAM, IN_STAND_IN_RUNTIME, IN_REAL_RUNTIME = 6 + 1, 4, 10
STRIPPED_COUNTS = sorted([("2048", 9), *((items, 1) for _, items, _, _ in SHAPES)])


def await_probes(job, in_runtime):
    run(WORKLOADS / "opencl-breakpoints", job.pid, IN_DRIVER_AND_PROGRAM + in_runtime)


def attach(out, *command, in_runtime=IN_STAND_IN_RUNTIME):
    job = Steps(start(*command, "-", stdin=subprocess.PIPE))
    recorder = attaching.attach(out, "--pid", job.pid)
    await_probes(job, in_runtime)
    return job, recorder


def detach(out, job, recorder):
    recorder.send_signal(signal.SIGINT)
    recording = Recording(out, finish(recorder))
    assert run(WORKLOADS / "opencl-breakpoints", job.pid).stdout == "0\n"
    finish(job.take("add=1").process)
    return recording


def calls(recording, *columns):
    counted = Counter()
    for row in recording.table("kernels"):
        assert (row["timing"], row["total_ns"]) == ("none", None)
        counted[tuple(row[column] for column in ("kernel", *columns))] += row["calls"]
    return counted


@pytest.mark.parametrize(
    ("program", "in_runtime"),
    [
        ("steps-static", IN_REAL_RUNTIME),
        ("steps", IN_STAND_IN_RUNTIME),
        pytest.param("steps-shared", IN_REAL_RUNTIME, marks=pytest.mark.full),
        pytest.param("steps-12", IN_REAL_RUNTIME, marks=pytest.mark.full),
        pytest.param("steps-unoptimised", IN_STAND_IN_RUNTIME, marks=pytest.mark.full),
    ],
)
def test_a_launch_counts_once_with_its_name_sizes_and_stack(out, program, in_runtime):
    if not (CUDA / program).exists():
        pytest.skip(f"{program} is not built: run tools/setup full, and make cuda-variants")
    job, recorder = attach(out, CUDA / program, "add=5", "shapes", in_runtime=in_runtime)
    job.take("add=100", "shapes", "shapes", "threads=50")
    recording = detach(out, job, recorder)

    expected = {(name, items, group): 2 for name, items, group, _ in SHAPES}
    assert calls(recording, "global_items", "group_items") == expected | {
        ("vector_add", "2048", "256"): 300
    }
    stacks = recording.stacks("--metric", "launches").complete().through("vector_add_[g]")
    # A probe that preempts another on its CPU gets no stack.
    assert 90 <= round(stacks.through("main", "take_step", "add_vectors").seconds * 1e6) <= 100
    assert "launches are counted but not timed" in " ".join(recording.summary().split())


def test_the_drivers_kernels_are_named_only_while_that_is_sure_and_graphs_are_counted(out):
    job, recorder = attach(out, STEPS, "capture", "function=early")
    early = job.take("launch=1").function
    job.take("function=first", "launch=2", "function=absent", "launch=4")
    forgotten = job.take("unload", "launch=8").function
    job.take("function=second", "launch=16", "replay=32")
    graph = job.graph
    recording = detach(out, job, recorder)
    assert "graph@<handle> counts a CUDA graph" in " ".join(recording.summary().split())
    assert calls(recording, "global_items", "group_items") == {
        (f"kernel@{early}", "80x12x4", "16x4x2"): 1,
        ("first", "80x12x4", "16x4x2"): 6,
        (f"kernel@{forgotten}", "80x12x4", "16x4x2"): 8,
        ("second", "80x12x4", "16x4x2"): 16,
        (f"graph@{graph}", None, None): 32,
    }


@pytest.mark.full
def test_a_stripped_program_has_its_counts_and_no_wrong_name(work, out):
    for name in "libcuda.so.1", "libcudart-stand-in.so":
        shutil.copy(CUDA / name, work)
    run("strip", "-o", "steps", STEPS)
    job, recorder = attach(out, work / "steps")
    counted = calls(detach(out, job.take("add=9", "shapes"), recorder), "global_items")
    assert all(re.fullmatch(r"kernel@(steps\+)?0x[0-9a-f]+", name) for name, _ in counted)
    assert sorted((items, count) for (_, items), count in counted.items()) == STRIPPED_COUNTS


@pytest.mark.full
def test_an_inlined_stub_gives_a_name_only_if_it_is_alone_in_its_caller(out):
    job, recorder = attach(out, CUDA / "steps-inlined", "add=1")
    counted = calls(detach(out, job.take("add=9", "shapes"), recorder), "global_items")
    unnamed = {items for name, items in counted if re.fullmatch(r"kernel@0x[0-9a-f]+", name)}
    assert unnamed == {"64x32", "16x8x8", "1"}
    assert {key: count for key, count in counted.items() if key[1] not in unnamed} == {
        ("vector_add", "2048"): 9,
        ("plain_c", str(1 << 40)): 1,
        ("plain_c", "96x1x2"): 1,
    }


@pytest.mark.full
def test_a_runtime_that_is_linked_in_and_stripped_is_counted_in_the_driver(out):
    job, recorder = attach(out, CUDA / "steps-stripped", "add=1", in_runtime=0)
    counted = calls(detach(out, job.take("add=9", "shapes"), recorder), "global_items")
    assert all(re.fullmatch(r"kernel@0x[0-9a-f]+", name) for name, _ in counted)
    assert sorted((items, count) for (_, items), count in counted.items()) == STRIPPED_COUNTS


def test_a_runtime_that_python_loads_after_the_attach_is_probed(out):
    job = Steps(start(*FROM_PYTHON, stdin=subprocess.PIPE))
    recorder = attaching.attach(out, "--pid", job.pid)
    await_probes(job.take("wait"), IN_STAND_IN_RUNTIME)
    recording = detach(out, job.take("add=40"), recorder)
    assert calls(recording) == {("vector_add",): 40}
    assert re.search(r"up to \d+ ms .* not counted", " ".join(recording.summary().split()))


@pytest.mark.full
def test_on_other_kernels_a_launch_counts_once(guest, out):
    guest.run(
        f"""{attaching.SHELL_FUNCTIONS}
        {{ await test -e go; echo add=20 function=jitted launch=3; }} | {STEPS} - >answers &
        job=$!
        await test -s answers
        attach -o out --pid $job
        $WORKLOADS/opencl-breakpoints $job {IN_DRIVER_AND_PROGRAM + IN_STAND_IN_RUNTIME}
        touch go
        wait $job
        wait $recorder
        """
    )
    assert calls(Recording(out), "global_items") == {
        ("vector_add", "2048"): 20,
        ("jitted", "80x12x4"): 3,
    }
