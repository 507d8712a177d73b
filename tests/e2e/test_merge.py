"""Many nodes, one answer: their clocks, what is missing, and `rankflame merge`."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from cluster import Slurm
from harness import (
    RANKFLAME,
    REPOSITORY,
    SPINNER,
    Recording,
    assert_one_line,
    assert_spinner,
    finish,
    rankflame,
    record_command,
    start,
)

NODES = 4
STEP = 0.05
PROFILES = REPOSITORY / "tests" / "profiles"
STORES = sorted([*PROFILES.glob("*/*.db"), *PROFILES.glob("*/*.log")])
READERS = [
    ["report"],
    *(["report", "--table", name] for name in ("ranks", "lines", "kernels", "memory", "nodes")),
    ["export", "--format", "folded", "--by", "thread"],
    ["export", "--format", "folded", "--since", "2001-01-01"],
]


def all_that_is_read(*paths):
    return [rankflame(*reader, *paths).stdout for reader in READERS]


def names_in(directory):
    return sorted(path.name for path in Path(directory).glob("data/*"))


def start_node(directory, node):
    """One rank, which spins for longer on each node, and then waits for a line."""
    task = {
        "SLURM_JOB_ID": 8812,
        "SLURM_STEP_ID": 0,
        "SLURM_PROCID": node,
        "SLURM_LOCALID": 0,
        "SLURM_NODEID": node,
        "SLURM_STEP_NUM_TASKS": NODES,
        "SLURM_STEP_TASKS_PER_NODE": f"1(x{NODES})",
        "SLURM_STEP_NODELIST": f"n[0-{NODES - 1}]",
    }
    job = ["sh", "-c", f"{SPINNER} {(node + 1) * STEP}; echo; read _"]
    enter = ["unshare", "--uts", "sh", "-c", f'hostname n{node}; exec "$@"', "sh"]
    process = start(*enter, *record_command(directory, *job), env=task, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "\n"
    return process


@pytest.fixture(scope="module")
def run_on_nodes(scratch):
    """Its nodes began in turn. Node N did so between .times[N] and .times[N + 1]."""
    recording = Recording(scratch() / "out")
    recording.times, started = [time.time()], []
    for node in range(NODES):
        started.append(start_node(recording.directory, node))
        recording.times.append(time.time())
    for process in started:
        finish(process, 0, "\n")
    return recording


@pytest.mark.root
def test_nodes_share_one_axis_of_time(run_on_nodes):
    times, rows = run_on_nodes.times, run_on_nodes.table("nodes")
    assert [row["host"] for row in rows] == [f"n{node}" for node in range(NODES)]
    assert rows[0]["start_s"] == 0
    for node in range(1, NODES):
        assert rows[node - 1]["start_s"] < rows[node]["start_s"]
        assert times[node] - times[1] <= rows[node]["start_s"] <= times[node + 1] - times[0]


@pytest.mark.root
def test_tasks_side_by_side_merge_to_what_one_merge_gives(run_on_nodes, work):
    out = run_on_nodes.directory
    line = [RANKFLAME, "merge", "-o", "parts", out]
    # The first runs twice, as a task that Slurm requeued.
    for task in [start(*line, "--share", f"{share}/3") for share in (0, 0, 1, 2)]:
        assert_one_line(finish(task))
    assert len(names_in("parts")) > 1
    assert_one_line(rankflame("merge", "-o", "merged", "parts"), "merged 4 stores of 4 nodes")
    rankflame("merge", "-o", "at-once", out)
    assert names_in("merged") == names_in("at-once")
    assert all_that_is_read("merged") == all_that_is_read("parts", out) == all_that_is_read(out)
    for rank in range(NODES):
        stacks = Recording("merged").stacks("--ranks", rank)
        assert_spinner(stacks, ("main", "plain_work"), (rank + 1) * STEP)


@pytest.mark.root
def test_what_a_merge_lacks_is_named(run_on_nodes, work):
    rankflame("merge", "-o", "some", *run_on_nodes.directory.glob("data/n[03].*.db"))
    summary = " ".join(Recording("some").summary().split())
    assert "2 of the run's 4 nodes are missing: n[1-2]." in summary
    assert "Ranks 1-2 of 4 were out of sight" in summary
    states = {row["host"]: row["state"] for row in Recording("some").table("nodes")}
    assert states == {"n0": "finished", "n1": "missing", "n2": "missing", "n3": "finished"}


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.parent.name + path.suffix)
def test_a_store_of_each_release_reads_the_same_when_merged(store, work):
    rankflame("merge", "-o", "merged", store)
    assert all_that_is_read("merged") == all_that_is_read(store)


def test_different_runs_are_never_added_up(work):
    old, new = sorted(PROFILES.glob("version-[12]/*.log"))
    together = rankflame("export", "--format", "folded", old, new)
    assert together.stdout == Recording(new).export("folded")
    assert f"{old} is left out" in together.stderr
    assert "2 different runs" in rankflame("merge", "-o", "merged", old, new).stderr
    old_run = old.name.split(".")[-2]
    assert Recording("merged").summary("--run", old_run) == Recording(old).summary()


def test_a_private_store_stays_private(work):
    private = Path(shutil.copy(STORES[0], work))
    private.chmod(0o600)
    rankflame("merge", "-o", "merged", private, STORES[-1], umask=0o022)
    rankflame("merge", "-o", "public", STORES[-1], umask=0o022)
    modes = [path.stat().st_mode & 0o777 for path in sorted(work.glob("*/data/*"))]
    assert modes == [0o600, STORES[-1].stat().st_mode & 0o644]


def test_a_pipe_among_the_stores_is_refused(work):
    (work / "data").mkdir()
    os.mkfifo(work / "data/n1.1.db")
    assert_one_line(rankflame("merge", "-o", "merged", work, status=1), "no regular file")


@pytest.mark.root
@pytest.mark.parametrize(("options", "cause"), [("size=32k", "No space"), ("ro", "Read-only")])
def test_a_disk_that_takes_nothing_gets_one_line_and_no_file(tmpfs, options, cause):
    place = tmpfs(options)
    assert_one_line(rankflame("merge", "-o", place, STORES[0], status=1), cause, "with -o")
    assert names_in(place) == []


@pytest.mark.root
@pytest.mark.full
def test_the_manuals_commands_merge_under_slurm(scratch, public_build, work):
    manual = (REPOSITORY / "docs/many-nodes.md").read_text()
    commands = re.search(r"^    (srun -n16 .*\n.*)", manual, re.MULTILINE)[1]
    record = "srun -N2 -n4 rankflame record -o out -- spinner 0.1"
    script = f"PATH={public_build}:{public_build}/workloads:$PATH; {record}; {commands}"
    with Slurm(scratch()) as slurm:
        slurm.run("sh", "-ec", script.replace("-n16", "-n6"))
    assert "4 ranks on 2 nodes" in Recording("merged").summary()
    assert all_that_is_read("merged") == all_that_is_read("out")
