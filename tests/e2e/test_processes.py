"""The job is followed through fork, exec, dlopen and namespaces, and nothing else is."""

import os
import shutil

import pytest

from harness import (
    MPIRUN,
    REPOSITORY,
    SPINNER,
    WORKLOADS,
    assert_seconds,
    assert_spinner,
    record,
    start,
    tolerance,
)

pytestmark = pytest.mark.root

FIRST = WORKLOADS / "spinner-first"
SECOND = WORKLOADS / "spinner-second"
IN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


@pytest.mark.parametrize(
    ("seconds", "rounds"),
    [
        pytest.param(0.25, 1, id="slowly"),
        pytest.param(0.02, 20, id="every-20-ms"),
        pytest.param(0.001, 400, id="every-ms"),
        pytest.param(1, 1, id="full-length", marks=pytest.mark.full),
    ],
)
def test_libraries_that_reuse_an_address_never_cross_over(out, seconds, rounds):
    plugins = [WORKLOADS / "plugin-a.so", WORKLOADS / "plugin-b.so"]
    recording = record(out, WORKLOADS / "plugin_host", *plugins, seconds, rounds)
    assert len(set(recording.result.stdout.split())) == 1, "the address was not reused"
    stacks = recording.stacks()
    for own, other in ("a", "b"), ("b", "a"):
        path = (f"host_of_{own}", "plugin_run", f"plugin_{own}_caller", f"plugin_{own}_work")
        work = stacks.through(path[-1])
        assert_seconds(work, 2 * seconds * rounds)
        assert not stacks.matching(f"^plugin_{own}_").matching(f"_{other}($|_)").entries
        assert work.complete().through("main", *path).entries == work.complete().entries
        if seconds >= 0.02:
            assert work.complete().seconds > 0.9 * work.seconds, work.truncated()


@pytest.mark.parametrize("count", [40, pytest.param(300, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "step",
    [
        pytest.param('"$0" 0.03', id="one-file"),
        pytest.param('cp "$0" copy$i; ./copy$i 0.03; rm copy$i', id="copied-run-and-deleted"),
    ],
)
def test_short_lived_processes_are_named_and_unwound(out, step, count):
    loop = f"for i in $(seq {count}); do {step}; done"
    stacks = record(out, "sh", "-c", loop, SPINNER).stacks()
    assert_spinner(stacks, ("main", "plain_work"), 0.03 * count)


def test_a_chain_of_execs_keeps_each_programs_names(out, work):
    script = work / "bind.sh"
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    script.write_text(f'#!/bin/bash\nexec env BOUND=1 taskset -c {cpus} "$@"\n')
    script.chmod(0o755)
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, script, FIRST, 0.2, SECOND, 0.4)
    ranks = recording.ranks()
    assert [row["rank"] for row in ranks] == [0, 1]
    for row in ranks:
        assert "spinner-second" in row["command"] and "bash" not in row["command"]
        stacks = recording.stacks("--ranks", row["rank"])
        assert_spinner(stacks, ("main", "first_work"), 0.2)
        assert_spinner(stacks, ("main", "second_work"), 0.4)


def test_a_file_replaced_between_two_runs_is_another_file(out):
    script = 'cp "$0" app; ./app 0.2; cp "$1" app; ./app 0.4'
    stacks = record(out, "sh", "-c", script, FIRST, SECOND).stacks()
    assert_spinner(stacks, ("main", "first_work"), 0.2)
    assert_spinner(stacks, ("main", "second_work"), 0.4)


def test_a_program_in_a_mount_namespace_is_not_the_one_outside(out, work):
    (work / "bin").mkdir()
    shutil.copy(SECOND, work / "bin/app")
    script = 'mount -t tmpfs none bin && cp "$0" bin/app && bin/app 0.3'
    stacks = record(out, "unshare", "--mount", "sh", "-c", script, FIRST).stacks()
    assert_spinner(stacks, ("main", "first_work"), 0.3)
    assert "second_work" not in stacks.names


def test_ranks_with_the_same_pid_in_namespaces_of_their_own(out):
    def rank(program, seconds):
        return ["-n", 1, *IN_PID_NAMESPACE, program, seconds]

    recording = record(out, *MPIRUN["mpich"], *rank(FIRST, 0.2), ":", *rank(SECOND, 0.4))
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    assert_spinner(recording.stacks("--ranks", 0), ("main", "first_work"), 0.2)
    assert_spinner(recording.stacks("--ranks", 1), ("main", "second_work"), 0.4)


def test_rankflame_itself_in_a_pid_namespace(out):
    recording = record(out, *MPIRUN["mpich"], "-n", 2, SPINNER, 0.2, prefix=IN_PID_NAMESPACE)
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    assert_spinner(recording.stacks(), ("main", "plain_work"), 0.4)


def test_forked_children_and_helpers_belong_to_their_rank(out):
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, WORKLOADS / "forking", 0.2, f"{FIRST} 0.1")
    ranks = recording.ranks()
    assert [row["rank"] for row in ranks] == [0, 1]
    for row in ranks:
        assert "forking" in row["command"].split()[0]
        stacks = recording.stacks("--ranks", row["rank"])
        assert_spinner(stacks, ("main", "fork_child", "child_work"), 0.4)
        assert_spinner(stacks, ("main", "first_work"), 0.1)
        children = recording.stacks("--ranks", row["rank"], "--by", "process").through("child_work")
        assert len({frames[:2] for frames, _ in children.complete().entries}) == 2


def test_a_forked_python_pool_belongs_to_its_rank(out):
    pool = ["/usr/bin/python3", REPOSITORY / "tests/workloads/python_pool.py", 0.3]
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, *pool)
    ranks = recording.ranks()
    assert [row["rank"] for row in ranks] == [0, 1]
    for row in ranks:
        stacks = recording.stacks("--ranks", row["rank"])
        assert stacks.complete().through("Py_BytesMain").seconds > 0.6 - tolerance(0.6), stacks


def test_an_orphan_in_a_session_of_its_own_stays_in_the_job(out):
    stacks = record(out, "sh", "-c", 'setsid --fork "$0" 0.3 | cat', SPINNER).stacks()
    assert_spinner(stacks, ("main", "plain_work"), 0.3)


def test_a_job_that_leaves_the_wrappers_cpu_is_still_sampled(out):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    job = ["taskset", "-c", cpus[1], SPINNER, 0.3]
    stacks = record(out, *job, prefix=["taskset", "-c", cpus[0]]).stacks()
    assert_spinner(stacks, ("main", "plain_work"), 0.3)


def test_processes_outside_the_job_are_never_recorded(out):
    looks_like_a_rank = {"PMI_RANK": 1, "PMI_SIZE": 2}
    start("sh", "-c", 'while :; do "$0" 0.05; done', SECOND, env=looks_like_a_rank)
    recording = record(out, FIRST, 0.5)
    stacks = recording.stacks()
    assert_spinner(stacks, ("main", "first_work"), 0.5)
    assert_seconds(stacks, 0.5)
    assert len(recording.table("ranks")) == 1
    stored = recording.store.read_bytes()
    assert b"first_work" in stored
    assert b"second_work" not in stored and b"spinner-second" not in stored
