"""record as each rank's wrapper: one collector on a node, and one run on all of them."""

import os
import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    MPIRUN,
    RANKFLAME,
    RATE,
    SPINNER,
    Recording,
    assert_spinner,
    finish,
    record_command,
    run,
    start,
    wait_for,
    wait_for_descendants,
)

pytestmark = pytest.mark.root

HOSTS = ["node-a", "node-b"]
STEP = 0.1
# As at the end of a batch step, whatever is left on the node is killed when its first process ends.
ENTER_NODE = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
mkdir -p "$0.$host"
TMPDIR="$0.$host" exec unshare --uts --pid --fork --mount-proc sh -c "hostname $host; $*"
"""
ON_TWO_NODES = {
    "openmpi": "--mca plm_rsh_agent {agent} --leave-session-attached --mca oob_tcp_if_include lo"
    " --mca btl self,tcp --mca btl_tcp_if_include lo -H node-a:2,node-b:2",
    "mpich": "-launcher rsh -launcher-exec {agent} -localhost 127.0.0.1 -hosts node-a:2,node-b:2"
    " -genv UCX_TLS self,tcp -genv UCX_NET_DEVICES lo",
}


@pytest.fixture
def enter_node(work):
    path = work / "enter-node"
    path.write_text(ENTER_NODE)
    path.chmod(0o755)
    return path


def summaries(text):
    return len(re.findall(r"^Open .*flame\.svg", text, re.MULTILINE))


def complaints(text):
    return [line for line in text.splitlines() if line.startswith("rankflame: ")]


def runs_by_host(directory):
    found = {}
    for path in sorted(directory.glob("data/*.db")):
        host, run_id, _ = path.name.split(".")
        found.setdefault(host, []).append(run_id)
    return found


def task(rank, nodes=2, per_node=2, job=8812, step=0):
    """What srun gives a task."""
    return {
        "SLURM_JOB_ID": job,
        "SLURM_STEP_ID": step,
        "SLURM_PROCID": rank,
        "SLURM_LOCALID": rank % per_node,
        "SLURM_NODEID": rank // per_node,
        "SLURM_STEP_NUM_TASKS": nodes * per_node,
        "SLURM_STEP_TASKS_PER_NODE": f"{per_node}(x{nodes})",
        "SLURM_STEP_NODELIST": ",".join(HOSTS[:nodes]),
    }


def start_node(enter_node, node, command, variables=task, per_node=2):
    """Prints each task's exit status."""
    tasks = (
        shlex.join(["env", *(f"{k}={v}" for k, v in variables(rank).items()), *map(str, command)])
        for rank in range(node * per_node, (node + 1) * per_node)
    )
    script = "".join(f"({each}; echo $?) & " for each in tasks)
    return start(enter_node, HOSTS[node], script + "wait")


def run_nodes(enter_node, command, **options):
    started = [start_node(enter_node, node, command, **options) for node in (0, 1)]
    return [finish(each) for each in started]


@pytest.mark.parametrize("mpi", ["mpich", pytest.param("openmpi", marks=pytest.mark.full)])
def test_two_nodes_make_one_run_and_a_second_launch_another(out, enter_node, mpi):
    launcher = [*MPIRUN[mpi], *ON_TWO_NODES[mpi].format(agent=enter_node).split(), "-n", 4]
    steps = [40, 10]  # in ms
    for step in steps:
        rank = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"
        script = f"exec {SPINNER} $(({step} * ({rank} + 1)))e-3"
        result = run(*launcher, *record_command(out, "sh", "-c", script))
        assert summaries(result.stderr) == 1
        assert "4 ranks on 2 nodes" in result.stderr
        assert ["earlier run" in line for line in complaints(result.stderr)] == (
            [] if step == steps[0] else [True]
        )
    runs = runs_by_host(out)
    assert runs["node-a"] == runs["node-b"]
    recording = Recording(out)
    for run_id, step in zip(runs["node-a"], steps, strict=True):
        rows = recording.ranks("--run", run_id)
        assert [(row["rank"], row["host"]) for row in rows] == [
            (r, HOSTS[r // 2]) for r in range(4)
        ]
        assert len({row["world"] for row in rows}) == 1
        stacks = recording.stacks("--run", run_id, "--by", "rank")
        for rank in range(4):
            own = stacks.through(f"rank_{rank}")
            assert_spinner(own, ("main", "plain_work"), (rank + 1) * step / 1000)
    assert len(list(out.glob("ranks/000[0-3]/flame.svg"))) == 4


@pytest.mark.full
def test_a_world_whose_name_repeats_gets_a_new_run_in_the_default_directory(work, enter_node):
    for _ in range(2):
        results = run_nodes(enter_node, [RANKFLAME, "record", "--", SPINNER, 0.02])
        assert sum(summaries(result.stderr) for result in results) == 1
    out = work / "rankflame-8812.0"
    assert list(work.glob("rankflame-*")) == [out]
    runs = runs_by_host(out)
    assert runs["node-a"] == runs["node-b"]
    assert len(runs["node-a"]) == 2


@pytest.mark.full
@pytest.mark.parametrize("way", ["auto", "timer"])
def test_it_needs_no_privileges(out, enter_node, public_build, way):
    job = [public_build / "workloads/spinner", STEP]
    options = {"rate": 199, "options": ("--sampler", way), "program": public_build / "rankflame"}
    results = run_nodes(enter_node, [*AS_NOBODY, *record_command(out, *job, **options)])
    assert sum(summaries(result.stderr) for result in results) == 1
    recording = Recording(out)
    assert [row["rank"] for row in recording.ranks()] == [0, 1, 2, 3]
    assert_spinner(recording.stacks(), ("main", "plain_work"), 4 * STEP, rate=199)


@pytest.mark.full
def test_a_world_without_a_name_is_one_world_on_all_nodes(out, enter_node):
    def variables(rank):
        return {"PMI_RANK": rank, "PMI_SIZE": 4, "MPI_LOCALNRANKS": 2}

    run_nodes(enter_node, record_command(out, SPINNER, 0.02), variables=variables)
    rows = Recording(out).ranks()
    assert [row["rank"] for row in rows] == [0, 1, 2, 3]
    assert len({row["world"] for row in rows}) == 1


def start_waiting(out, script, variables):
    """Returns once its command runs. The script follows a line of input."""
    command = record_command(out, "sh", "-c", f"echo; read _; {script}")
    process = start(*command, env=variables, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "\n"
    return process


def test_the_collector_outlives_the_first_rank_and_each_has_its_own_status(out):
    first = start_waiting(out, "exit 3", task(0, 1))
    second = start_waiting(out, f"{SPINNER} {STEP}", task(1, 1))
    assert finish(first, 3, "\n").stderr == ""
    result = finish(second, 0, "\n")
    assert summaries(result.stderr) == 1
    assert "exited with status 3" in result.stderr
    recording = Recording(out)
    assert_spinner(recording.stacks("--ranks", 1), ("main", "plain_work"), STEP)
    assert recording.sql("SELECT nodes FROM run") == [("node-a",)]


@pytest.mark.full
def test_a_rank_that_starts_after_the_first_has_ended_is_in_the_same_run(out):
    first = start(*record_command(out, "echo"), env=task(0, 1))
    first.stdout.readline()
    second = run(*record_command(out, SPINNER, 0.02), env=task(1, 1))
    assert (finish(first).stderr, summaries(second.stderr)) == ("", 1)
    assert [row["rank"] for row in Recording(out).ranks()] == [0, 1]


@pytest.mark.full
def test_a_node_that_comes_late_writes_the_results_again(out, enter_node):
    command = record_command(out, SPINNER, 0.02)
    assert summaries(finish(start_node(enter_node, 0, command)).stderr) == 1
    assert "4 ranks on 2 nodes" in finish(start_node(enter_node, 1, command)).stderr


@pytest.mark.full
@pytest.mark.time_limit(300)
def test_many_nodes_that_start_and_end_at_once_agree_on_one_run(out, enter_node):
    hosts = [f"n{node:02}" for node in range(24)]
    command = record_command(out, "sh", "-c", "echo; read _", options=("--sampler", "timer"))
    nodes = []
    for rank, host in enumerate(hosts):
        variables = task(rank, len(hosts), 1) | {"SLURM_STEP_NODELIST": "n[00-23]"}
        line = shlex.join(map(str, command))
        nodes.append(start(enter_node, host, line, env=variables, stdin=subprocess.PIPE))
    assert [node.stdout.readline() for node in nodes] == ["\n"] * len(hosts)
    for node in nodes:
        print(file=node.stdin, flush=True)
    said = "".join(finish(node).stderr for node in nodes)
    assert (summaries(said), complaints(said)) == (1, [])
    assert "24 ranks on 24 nodes" in said
    runs = runs_by_host(out)
    assert runs == dict.fromkeys(hosts, runs["n00"])
    assert [row["host"] for row in Recording(out).ranks()] == hosts


@pytest.mark.full
def test_a_node_that_cannot_write_is_named_by_the_others(out, enter_node):
    out.mkdir()
    command = record_command(out, SPINNER, 0.02)
    read_only = ["unshare", "-m", "sh", "-c", f'mount --bind -o ro {out} {out}; exec "$@"', "sh"]
    nodes = [start_node(enter_node, 0, command), start_node(enter_node, 1, [*read_only, *command])]
    writer, other = map(finish, nodes)
    assert writer.stdout == other.stdout == "0\n" * 2
    assert re.fullmatch("rankflame: .*Read-only.* on node-b run unprofiled\n", other.stderr)
    assert "1 of the run's 2 nodes is missing: node-b" in writer.stderr
    assert "Ranks 2-3 of 4 were out of sight" in writer.stderr


@pytest.mark.full
def test_ranks_without_a_wrapper_are_not_waited_for(out):
    assert summaries(run(*record_command(out, SPINNER, 0.02), env=task(0, 1)).stderr) == 1


def test_a_dead_collector_is_told_of_once(out):
    script = f"{SPINNER} {STEP}; exit 3"
    ranks = [start_waiting(out, script, task(rank, 1, 3)) for rank in range(3)]
    wait_for(lambda: len(Recording(out).ranks()) == 3)
    (collector,) = wait_for_descendants(ranks[0].pid, "rf-collector")
    os.kill(collector, signal.SIGKILL)
    # They have all seen it once only their witnesses' sockets are left, and the speaker's token.
    wait_for(lambda: sum(map(count_sockets, ranks)) == len(ranks) + 1)
    said = "".join(finish(each, 3, "\n").stderr for each in ranks)
    assert re.fullmatch(r"rankflame: the collector on \S+ has died[^\n]*\n", said)


@pytest.mark.full
def test_a_meeting_place_that_lets_nobody_in_holds_a_rank_up_only_once(out):
    first = start_waiting(out, "true", task(0, 1))
    (collector,) = wait_for_descendants(first.pid, "rf-collector")
    held = {os.readlink(link) for link in Path(f"/proc/{collector}/fd").iterdir()}
    listed = re.findall(r"(\d+) @(rankflame-node-\w+)", Path("/proc/net/unix").read_text())
    (name,) = {f"\0{name}" for inode, name in listed if f"socket:[{inode}]" in held}
    finish(first, 0, "\n")
    kind = socket.AF_UNIX, socket.SOCK_SEQPACKET
    with socket.socket(*kind) as listener, socket.socket(*kind) as waiting:
        listener.bind(name)
        listener.listen(0)
        waiting.connect(name)
        result = run(*record_command(out, "sh", "-c", "exit 3"), env=task(0, 1), status=3)
    assert re.fullmatch("rankflame: cannot reach .*timed out.* run unprofiled\n", result.stderr)


def count_sockets(process):
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return sum(os.path.realpath(link).count("socket:") for link in links)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ro", "Read-only"),
        pytest.param("size=4k", "No space", marks=pytest.mark.full),
        ("nr_inodes=3", "No space"),
    ],
)
def test_a_directory_that_takes_nothing_is_told_of_once_a_node(tmpfs, enter_node, options, cause):
    place = tmpfs(options)
    if options == "size=4k":
        (place / "ballast").write_bytes(bytes(4096))
    command = record_command(place / "out", "sh", "-c", "exit 3")
    results = run_nodes(enter_node, command, variables=lambda rank: task(rank, 2, 4), per_node=4)
    for host, result in zip(HOSTS, results, strict=True):
        assert result.stdout == "3\n" * 4
        assert re.fullmatch(f"rankflame: [^\n]*{cause}.* on {host} run unprofiled\n", result.stderr)


def test_a_directory_that_fills_is_told_of_by_one_rank(tmpfs):
    place = tmpfs("size=1m")
    script = f"{SPINNER} {STEP}; exit 3"
    ranks = [start_waiting(place / "out", script, task(rank, 1, 3)) for rank in range(3)]
    run("sh", "-c", f"cat /dev/zero >{place}/ballast", status=1)
    of_node, of_job = complaints("".join(finish(each, 3, "\n").stderr for each in ranks))
    assert re.search(r"out/data/.*No space", of_node)
    assert re.search(r"out/[^/]*: No space", of_job)


@pytest.mark.full
def test_wrappers_in_containers_of_their_own_are_told_where_to_go(out):
    contained = ["unshare", "--pid", "--fork", "--mount-proc"]
    command = [*contained, *record_command(out, "sh", "-c", "echo; read _; exit 3")]
    ranks = []
    for rank in range(3):
        ranks.append(start(*command, env=task(rank, 1, 3), stdin=subprocess.PIPE))
        assert ranks[-1].stdout.readline() == "\n"
    said = "".join(finish(each, 3, "\n").stderr for each in ranks)
    (complaint,) = complaints(said)
    assert "before the container's command" in complaint
    assert [row["rank"] for row in Recording(out).ranks()] == [0]
    assert "Ranks 1-2 of 3 were out of sight" in said


@pytest.mark.full
def test_ranks_in_cpusets_of_their_own_are_all_sampled(new_guest, out):
    script = """
        cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir 0 1
        echo 0 >0/cpuset.cpus; echo 1 >1/cpuset.cpus; cd -
        export PMI_SIZE=2 MPI_LOCALNRANKS=2
        for rank in 0 1; do
            PMI_RANK=$rank sh -c 'echo $$ >/sys/fs/cgroup/$PMI_RANK/cgroup.procs; exec "$@"' sh \\
                $RANKFLAME record -o out -F 99 -- $WORKLOADS/spinner 2 &
        done
        wait
    """
    with new_guest("6.1", cpus=2) as guest:
        guest.run(script)
    # Two emulated CPUs on a busy host miss most ticks, but a CPU without a timer has none.
    for rank in 0, 1:
        assert Recording(out).stacks("--ranks", rank).through("plain_work").entries


@pytest.mark.full
def test_a_missing_command_leaves_no_store(out, enter_node):
    for result in run_nodes(enter_node, record_command(out, "./missing")):
        assert result.stdout == "127\n" * 2
    assert not list(out.glob("data/node-*"))


@pytest.mark.full
def test_an_attach_on_each_node_is_one_run_without_its_own_step(out, enter_node):
    def on_node(node):
        job, own = (
            shlex.join(f"{k}={v}" for k, v in task(node, 2, 1, step=step).items())
            for step in (0, 1)
        )
        # The shell around record is in the job too, and lives for as long as record does.
        attach = f"{RANKFLAME} record -F {RATE} -o {out} --job 8812 2>{node}.err; true"
        work = f"until grep -qs attached {node}.err; do sleep 0.05; done; {SPINNER} {STEP}"
        return f"env {job} sh -c '{work}' & env {own} sh -c '{attach}'"

    for each in [start(enter_node, HOSTS[node], on_node(node)) for node in (0, 1)]:
        finish(each)
    assert summaries(Path("0.err").read_text() + Path("1.err").read_text()) == 1
    recording = Recording(out)
    rows = recording.table("ranks")
    assert sorted((row["world"], row["rank"], row["host"]) for row in rows) == [
        ("8812.0", rank, HOSTS[rank]) for rank in (0, 1)
    ]
    assert_spinner(recording.stacks(), ("main", "plain_work"), 2 * STEP)
