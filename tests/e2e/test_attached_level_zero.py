"""Probes on the real Level Zero loader, over the stand-in driver."""

import re
import subprocess
from collections import Counter

import pytest

import attaching
from cluster import installed
from harness import WORKLOADS, Recording, finish, run, start

pytestmark = pytest.mark.root

STEPS, OLD_LISTS = WORKLOADS / "level_zero-steps", WORKLOADS / "level_zero-old_lists"
STAND_IN = {"ZE_ENABLE_ALT_DRIVERS": WORKLOADS / "level_zero-driver.so"}
WITH_RESULTS = "ze(KernelCreate|CommandListCreate(Immediate)?|DeviceGetProperties)"
OTHERS = (
    "ze(CommandListAppendLaunch(Cooperative)?Kernel(With[A-Za-z]+|Indirect)?"
    "|CommandQueueExecuteCommandLists|CommandListImmediateAppendCommandListsExp"
    "|Kernel(SetGroupSize|Destroy)|CommandList(Reset|Destroy))"
)


def probes_for(program, env):
    """One at each of the loader's functions, and one after each call that objdump shows."""
    loader = re.search(r"=> (\S+libze_loader\S+)", run("ldd", program, env=env).stdout)[1]
    exported = re.findall(rf" T ({WITH_RESULTS}|{OTHERS})\n", run("nm", "-D", loader).stdout)
    calls = re.findall(rf"\scall .*<{WITH_RESULTS}@", run("objdump", "-d", program).stdout)
    return len(exported) + len(calls)


def record_after_first_line(out, program, *steps, env=STAND_IN):
    """Returns the recording, and the words of that line and the rest of the output."""
    job = start(program, *steps, env=env, stdin=subprocess.PIPE)
    first_line = job.stdout.readline()
    recorder = attaching.attach(out, "--pid", job.pid)
    run(WORKLOADS / "opencl-breakpoints", job.pid, probes_for(program, env))
    rest = finish(job, stdin_text="\n").stdout
    return Recording(out, finish(recorder)), first_line.split(), rest


def calls(recording):
    counted = Counter()
    for row in recording.table("kernels"):
        assert (row["timing"], row["total_ns"]) == ("none", None)
        counted[row["kernel"], row["global_items"], row["group_items"]] += row["calls"]
    return counted


def test_launches_count_when_appended_to_an_immediate_list_or_executed_from_a_regular_one(out):
    steps = ["pause", "immediate", "other_launches", "regular", "back_to_back"]
    recording, _, _ = record_after_first_line(out, STEPS, *steps)
    assert calls(recording) == {
        ("lengthy", "1", "1"): 1,
        ("vector_add", "2048", "128"): 100,
        ("stencil", "128x32", "16x4"): 5,
        ("cooperative", "256", "64"): 1,
        ("indirect", None, None): 1,
        ("replayed", "256", "64"): 50,
        ("after_reset", "256", "64"): 5,
        ("piled_up", "256", "64"): 24,
        # A probe cannot tell that a call was refused.
        ("vector_add", "0", "128"): 1,
        ("stencil", "32768x32768", "4096x4096"): 10,
        ("never_run", "256", "64"): 1,
    }
    replayed = recording.stacks("--metric", "launches").through("replayed_[g]").complete()
    assert replayed.through("main", "regular").seconds == replayed.seconds > 0
    assert not replayed.through("record_list").entries


def test_what_was_made_before_the_attach_is_counted_as_far_as_it_can_be_known(out):
    recording, (old, filled), device = record_after_first_line(out, OLD_LISTS)
    assert calls(recording) == {
        (f"kernel@{old}", None, None): 3,
        (f"kernel@{old}", "32x6", "16x2"): 2,
        ("late", "256", "64"): 8,
        (f"commands@{filled}", None, None): 4,
        ("anew", "8", "8"): 7,
        ("placed", "1", "1"): 1,
    }
    assert "commands@<handle> counts" in " ".join(recording.summary().split())
    devices = {row["kernel"]: row["device"] for row in recording.table("kernels") if row["device"]}
    assert devices == {"placed": device.strip()}


@pytest.mark.full
def test_the_calls_that_only_a_new_loader_has(out):
    env = STAND_IN | {"LD_LIBRARY_PATH": installed("level-zero") / "lib"}
    recording, _, _ = record_after_first_line(out, STEPS, "pause", "newer_calls", env=env)
    assert calls(recording) == {
        ("core_counter", "64", "64"): 10,
        ("appended", "256", "64"): 6,
        ("Rounded", "1056", "32"): 1,
    }
