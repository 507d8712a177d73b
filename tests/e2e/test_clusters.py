"""Real launchers on two nodes, and jobs in containers."""

import re
import shutil
from itertools import islice
from pathlib import Path

import pytest

from attaching import GATE, open_gate, record_to_end, start_at_gate
from cluster import NODES, Cluster, assert_whole_staircase, installed
from harness import (
    MPIRUN,
    RANKFLAME,
    REPOSITORY,
    SPINNER,
    WORKLOADS,
    Recording,
    assert_seconds,
    assert_spinner,
    finish,
    record,
    record_command,
    run,
    wait_for,
)

pytestmark = pytest.mark.root

STEP = 0.1
LAUNCHERS = ["openmpi", "mpich", "intel"]


@pytest.fixture
def cluster(scratch, work):
    with Cluster(scratch()) as nodes:
        yield nodes


def launch(cluster, mpi):
    """The launcher's words and the program's, for two ranks on each node."""
    if mpi != "intel":
        return cluster.mpirun(mpi), [WORKLOADS / f"staircase-{mpi}", STEP]
    home = installed("intel-mpi")
    # The package has no compiler, but its libraries can stand in for MPICH's.
    Path("libraries").mkdir()
    Path("libraries/libmpich.so.12").symlink_to(home / "lib/libmpi.so.12")
    variables = {"LD_LIBRARY_PATH": Path("libraries").absolute(), "FI_PROVIDER": "tcp"}
    variables |= {"I_MPI_ROOT": home, "I_MPI_PIN": "off", "I_MPI_PRINT_VERSION": 1}
    return [
        *["env", *(f"{name}={value}" for name, value in variables.items())],
        *[home / "bin/mpiexec", "-bootstrap", "ssh", "-bootstrap-exec", cluster.agent],
        *["-hosts", "n1,n2", "-ppn", 2, "-n", 4],
    ], [WORKLOADS / "staircase-mpich", STEP]


@pytest.mark.full
@pytest.mark.parametrize("mpi", LAUNCHERS)
def test_inside_the_launcher_two_nodes_give_one_profile(cluster, out, mpi):
    launcher, program = launch(cluster, mpi)
    result = cluster.n1.run(*launcher, *record_command(out, *program))
    assert ("Intel(R) MPI Library" in result.stdout) == (mpi == "intel")
    assert_whole_staircase(Recording(out), STEP)
    assert result.stderr.count("4 ranks on 2 nodes") == 1, result.stderr
    assert sorted(path.name for path in out.glob("ranks/*")) == ["0000", "0001", "0002", "0003"]


@pytest.mark.full
@pytest.mark.parametrize("mpi", LAUNCHERS)
def test_outside_the_launcher_the_other_nodes_ranks_are_named(cluster, out, mpi):
    launcher, program = launch(cluster, mpi)
    result = cluster.n1.run(*record_command(out, *launcher, *program))
    recording = Recording(out)
    assert [(row["rank"], row["host"]) for row in recording.ranks()] == [(0, "n1"), (1, "n1")]
    assert_spinner(recording.stacks(), ("MAIN__", "stairs::climb"), 3 * STEP)
    assert re.search(r"[Rr]anks 2-3\b", result.stderr), result.stderr


@pytest.mark.full
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_a_node_that_dies_is_named(cluster, out, mpi):
    launcher, program = launch(cluster, mpi)
    job = cluster.n1.start(*launcher, *record_command(out, "env", f"GATE={GATE}", *program))
    assert [job.stdout.readline() for _ in range(4)] == ["waiting\n"] * 4
    wait_for(lambda: len(Recording(out).ranks()) == 4)
    cluster.n2.switch_off()
    assert finish(job, None).returncode != 0
    wait_for(lambda: list(out.glob("data/n1.*.db")))
    recording = Recording(out)
    assert [row["host"] for row in recording.ranks()] == ["n1", "n1", "n2", "n2"]
    assert "Interrupted on n2, because the collector was killed" in recording.summary()


@pytest.mark.full
@pytest.mark.parametrize("mpi", LAUNCHERS)
def test_attached_on_each_node_the_ranks_have_one_world(cluster, work, mpi):
    launcher, program = launch(cluster, mpi)
    job = cluster.n1.start(*launcher, "env", f"GATE={GATE}", "PBS_JOBID=7.head", *program)
    assert list(islice((line for line in job.stdout if line == "waiting\n"), 4)), job.stderr.read()
    rows = []
    for node in cluster.nodes:
        node.run(RANKFLAME, "record", "-o", node.name, "--job", "7.head", "--duration", "100ms")
        rows += Recording(work / node.name).ranks()
    open_gate()
    finish(job)
    assert [row["rank"] for row in rows] == [0, 1, 2, 3]
    assert len({row["world"] for row in rows}) == 1, rows


@pytest.mark.full
@pytest.mark.time_limit(600)
@pytest.mark.parametrize("is_inside", [False, True])
def test_torchrun_on_two_nodes(cluster, out, is_inside):
    home = installed("pytorch")
    program = [home / "bin/python", REPOSITORY / "tests/workloads/torch_ranks.py", 0.3]
    jobs = []
    for number, node in enumerate(cluster.nodes):
        launcher = [home / "bin/torchrun", "--nnodes=2", "--nproc-per-node=2", "--no-python"]
        launcher += [f"--node-rank={number}", "--master-addr=n1", "--master-port=29500"]
        jobs.append(
            node.start(*launcher, *record_command(out, *program))
            if is_inside
            else node.start(*record_command(out / node.name, *launcher, *program))
        )
    printed = sorted(line.split() for job in jobs for line in finish(job).stdout.splitlines())
    recordings = [Recording(out if is_inside else out / node) for node in NODES]
    worlds = set()
    assert len(printed) == 4
    for rank, (_, pid, seconds) in enumerate(printed):
        recording = recordings[rank // 2]
        (row,) = recording.ranks("--ranks", rank)
        assert (row["host"], row["pid"]) == (NODES[rank // 2], int(pid))
        assert_seconds(recording.stacks("--ranks", rank).matching("gemm"), float(seconds))
        worlds.add(row["world"])
    assert len(worlds) == 1


@pytest.fixture
def image(work):
    """A root in which the spinner and its libraries have paths that the node lacks."""
    root = work / "image"
    for folder in "app", "dev", "proc", "sys", "tmp", "etc", "mnt", "var/tmp":
        (root / folder).mkdir(parents=True)
    for program in SPINNER, "/bin/sh":
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
    (root / "bin").mkdir()
    shutil.copy("/bin/sh", root / "bin")
    shutil.copy(SPINNER, root / "app/solver")
    return root


@pytest.fixture(params=["bubblewrap", pytest.param("apptainer", marks=pytest.mark.full)])
def container(request, image, work):
    """A command that runs another in the image, in a PID namespace, with work at /mnt."""
    if request.param == "bubblewrap":
        return ["bwrap", "--unshare-all", "--ro-bind", image, "/", "--bind", work, "/mnt"]
    home = installed("apptainer")
    apptainer = ["env", f"PATH={home}/bin:/usr/sbin:/usr/bin", f"HOME={work}", "apptainer", "-s"]
    run(*apptainer, "build", "image.sif", image)
    shutil.rmtree(image)
    return [
        *apptainer,
        "exec",
        "--userns",
        "--pid",
        "--no-home",
        f"--bind={work}:/mnt",
        work / "image.sif",
    ]


@pytest.mark.parametrize("is_inside", [pytest.param(False, marks=pytest.mark.full), True])
def test_ranks_in_containers_keep_their_numbers_and_names(container, out, is_inside):
    # A rank is labelled with its busiest process, and Apptainer's own take a while to start.
    seconds = 1 if "apptainer" in container else 0.1
    launcher, program = [*MPIRUN["mpich"], "-n", 2], [*container, "/app/solver", seconds]
    if is_inside:
        run(*launcher, *record_command(out, *program))
    else:
        record(out, *launcher, *program)
    recording = Recording(out)
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    for row in recording.ranks():
        assert row["command"] == f"/app/solver {seconds}"
        assert_spinner(recording.stacks("--ranks", row["rank"]), ("main", "plain_work"), seconds)


@pytest.mark.full
def test_a_job_in_a_container_can_be_attached_to(container, out):
    job = start_at_gate(*container, "/app/solver", 0.2, env={"GATE": f"/mnt/{GATE}"})
    recording = record_to_end(out, "--pid", job.pid)
    assert_spinner(recording.stacks(), ("main", "plain_work"), 0.2)
