"""Ranks are found under real launchers, and under the environments that the others leave."""

import shlex
import shutil

import pytest

from harness import (
    MPIRUN,
    SPINNER,
    WORKLOADS,
    assert_spinner,
    record,
    tolerance,
)

pytestmark = pytest.mark.root

WORK = ["first_work", "second_work"]
PROGRAMS = [WORKLOADS / "spinner-first", WORKLOADS / "spinner-second"]
SECONDS = 0.05

# In these, {r} stands for the rank and {local} for the local rank, which differs from it.
OPEN_MPI = (
    "OMPI_COMM_WORLD_RANK={r} OMPI_COMM_WORLD_LOCAL_RANK={local} OMPI_COMM_WORLD_SIZE=64"
    " PMIX_RANK={r} PMIX_NAMESPACE=prterun-node-7@1"
)
HYDRA = "PMI_RANK={r} PMI_SIZE=64 MPI_LOCALRANKID={local} MPI_LOCALNRANKS=2"
SLURM = (
    "SLURM_PROCID={r} SLURM_LOCALID={local} SLURM_STEP_NUM_TASKS=64 SLURM_NTASKS=64"
    " SLURM_JOB_ID=8812 SLURM_STEP_ID=0"
)
TORCHRUN = "RANK={r} LOCAL_RANK={local} WORLD_SIZE=64 TORCHELASTIC_RUN_ID=none"
BATCH_SCRIPT = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=64 SLURM_JOB_ID=8812"
DAEMON_STEP = "SLURM_PROCID=3 SLURM_LOCALID=0 SLURM_NTASKS=4 SLURM_JOB_ID=8812 SLURM_STEP_ID=0"

# The launcher's program, what it gives each rank, and the job id in that.
LAUNCHERS = {
    "open-mpi-5": ("prted", OPEN_MPI, None),
    "pmix": ("server", "PMIX_RANK={r} PMIX_NAMESPACE=space", None),
    "hydra-pmi-port": (
        "hydra_pmi_proxy",
        "PMI_ID={r} PMI_PORT=node:1 MPI_LOCALRANKID={local}",
        None,
    ),
    "intel-mpi": ("pmi_proxy", f"{HYDRA} I_MPI_HYDRA_UUID=0a1b-2c3d", None),
    "mvapich2": (
        "mpispawn",
        "MV2_COMM_WORLD_RANK={r} MV2_COMM_WORLD_LOCAL_RANK={local} MV2_COMM_WORLD_SIZE=64",
        None,
    ),
    "cray-pals": ("palsd", "PALS_RANKID={r} PALS_LOCAL_RANKID={local} PALS_APID=5f-1", None),
    "cray-alps": ("apshepherd", "ALPS_APP_PE={r} ALPS_APP_ID=31", None),
    "srun": ("slurmstepd", SLURM, "8812"),
    "old-srun": ("slurmstepd", "SLURM_PROCID={r} SLURM_JOBID=77 SLURM_STEPID=2", "77"),
    "srun-pmi2": ("slurmstepd", f"{SLURM} PMI_RANK={{r}} PMI_SIZE=64 PMI_JOBID=8812.0", "8812"),
    "srun-pmix": (
        "slurmstepd",
        f"{SLURM} PMIX_RANK={{r}} PMIX_NAMESPACE=slurm.pmix.8812.0",
        "8812",
    ),
    "srun-cray-shasta": (
        "slurmstepd",
        f"{SLURM} PALS_RANKID={{r}} PMI_RANK={{r}} PALS_APID=8812.0 PMI_JOBID=8812",
        "8812",
    ),
    "flux": (
        "flux-shell",
        "FLUX_TASK_RANK={r} PMI_RANK={r} FLUX_TASK_LOCAL_ID={local} FLUX_JOB_SIZE=64"
        " FLUX_JOB_ID=ƒ2Ab9",
        "ƒ2Ab9",
    ),
    "jsrun": (
        "jsmd",
        "JSM_NAMESPACE_RANK={r} JSM_NAMESPACE_LOCAL_RANK={local} JSM_NAMESPACE_SIZE=64"
        " LSB_JOBID=402",
        "402",
    ),
    "hydra-under-pbs": (
        "hydra_pmi_proxy",
        f"{HYDRA} PBS_JOBID=19.server PBS_VNODENUM=1 PBS_TASKNUM=1",
        "19.server",
    ),
    "torchrun": ("torchrun", TORCHRUN, None),
}

# What the launcher itself inherits, its program, and what it gives each rank.
NESTED_LAUNCHERS = {
    "srun-in-a-batch-script": (BATCH_SCRIPT, "slurmstepd", SLURM),
    "mpirun-in-a-batch-script": (BATCH_SCRIPT, "mpirun", OPEN_MPI),
    "orted-under-srun": (DAEMON_STEP, "orted", OPEN_MPI),
    "hydra-under-srun": (DAEMON_STEP, "hydra_pmi_proxy", HYDRA),
    "torchrun-under-srun": (DAEMON_STEP, "torchrun", TORCHRUN),
    "torchrun-under-mpirun": (OPEN_MPI.format(r=9, local=0), "torchrun", TORCHRUN),
    "mpirun-with-a-stale-rank": ("RANK=9 WORLD_SIZE=16", "mpirun", OPEN_MPI),
    "srun-with-stale-open-mpi": (OPEN_MPI.format(r=9, local=0), "slurmstepd", SLURM),
}


def launch(launcher, variables, ranks=(6, 7), wrapper=""):
    """A shell under the launcher's name, which works a little and starts each rank."""
    shutil.copy("/bin/sh", launcher)
    script = "i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done; "
    for local, (rank, program) in enumerate(zip(ranks, PROGRAMS, strict=True)):
        script += f"{variables.format(r=rank, local=local)} {wrapper} {program} {SECONDS} & "
    return [f"./{launcher}", "-c", script + "wait"]


def assert_ranks(recording, ranks=(6, 7)):
    rows = recording.ranks()
    assert [row["rank"] for row in rows] == list(ranks), recording.table("ranks")
    assert len({row["world"] for row in rows}) == 1
    stacks = recording.stacks("--by", "rank")
    for rank, work in zip(ranks, WORK, strict=True):
        assert {frames[0] for frames, _ in stacks.through(work).entries} == {f"rank_{rank}"}
    return rows


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_launchers_variables_give_the_rank_and_the_job(out, name):
    launcher, variables, job = LAUNCHERS[name]
    rows = assert_ranks(record(out, *launch(launcher, variables)))
    if job:
        assert {row["job"] for row in rows} == {job}


@pytest.mark.parametrize("name", NESTED_LAUNCHERS)
def test_the_innermost_launcher_wins(out, name):
    outer, launcher, variables = NESTED_LAUNCHERS[name]
    inherited = dict(word.split("=") for word in outer.split())
    assert_ranks(record(out, *launch(launcher, variables), env=inherited))


def test_a_rank_whose_number_equals_its_daemons_is_found(out):
    daemon = ["env", *DAEMON_STEP.split(), *launch("orted", OPEN_MPI, ranks=(2, 3))]
    assert_ranks(record(out, *daemon), ranks=(2, 3))


def test_a_process_with_a_cleaned_environment_inherits_its_rank(out):
    cleaner = """sh -c 'env -i "$0" "$1"; true'"""
    assert_ranks(record(out, *launch("slurmstepd", SLURM, wrapper=cleaner)))


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param(BATCH_SCRIPT, id="batch-step"),
        pytest.param(f"{BATCH_SCRIPT} SLURM_STEP_ID=-5", id="batch-step-with-a-signed-id"),
        pytest.param(f"{BATCH_SCRIPT} SLURM_STEP_ID={0xFFFFFFFA}", id="interactive-step"),
        pytest.param("PBS_JOBID=19.server PBS_VNODENUM=1 PBS_TASKNUM=1", id="pbs"),
        pytest.param("RANK=3", id="rank-without-world-size"),
        pytest.param("PMI_RANK=three OMPI_COMM_WORLD_RANK=-1 PMIX_RANK=", id="not-numbers"),
    ],
)
def test_these_variables_make_no_rank(out, variables):
    (row,) = record(out, "env", *variables.split(), SPINNER, SECONDS).table("ranks")
    assert row["rank"] is None
    assert row["cpu_s"] > 0


def test_two_steps_of_one_job_are_two_worlds(out):
    steps = [launch("slurmstepd", SLURM.replace("STEP_ID=0", f"STEP_ID={n}")) for n in (0, 1)]
    recording = record(out, "sh", "-c", " & ".join(map(shlex.join, steps)) + "; wait")
    rows = recording.ranks()
    assert [row["rank"] for row in rows] == [6, 7, 6, 7]
    assert len({row["world"] for row in rows}) == 2
    assert len(list(out.glob("ranks/*/000[67]/flame.svg"))) == 4


def test_two_launches_under_one_name_are_two_worlds(out):
    variables = f"{TORCHRUN} MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
    once = shlex.join(launch("torchrun", variables))
    rows = record(out, "sh", "-c", f"{once}; {once}; true").ranks()
    worlds = ["127.0.0.1.29500", "127.0.0.1.29500+2"]
    assert [(row["world"], row["rank"]) for row in rows] == [(w, r) for w in worlds for r in (6, 7)]


def test_a_helper_in_a_world_of_one_stays_in_its_rank(out):
    wrapper = """sh -c 'RANK=0 WORLD_SIZE=1 "$0" "$1"; true'"""
    assert_ranks(record(out, *launch("mpirun", OPEN_MPI, wrapper=wrapper)))


def staircase(mpi, step, ranks=4):
    return [*MPIRUN[mpi], "-n", str(ranks), str(WORKLOADS / f"staircase-{mpi}"), str(step)]


@pytest.mark.parametrize("step", [0.2, pytest.param(1, marks=pytest.mark.full)])
@pytest.mark.parametrize("mpi", MPIRUN)
def test_fortran_ranks_are_world_ranks_and_their_wait_is_mpi_time(out, mpi, step):
    recording = record(out, *staircase(mpi, step))
    printed = (line.split() for line in recording.result.stdout.splitlines())
    reducing = {int(rank): float(seconds) for rank, seconds in printed}
    rows = recording.ranks()
    assert [row["rank"] for row in rows] == [0, 1, 2, 3]
    for rank, row in enumerate(rows):
        assert "staircase" in row["command"].split()[0]
        stacks = recording.stacks("--ranks", rank)
        assert_spinner(stacks, ("main", "MAIN__", "stairs::climb"), (rank + 1) * step)
        waited = stacks.through("MPI_Allreduce").seconds
        assert waited == pytest.approx(reducing[rank], abs=tolerance(reducing[rank]) + 0.01)
        assert (
            waited - 0.001
            <= row["mpi_s"]
            <= row["cpu_s"] - stacks.through("stairs::climb").seconds + 0.001
        )
        assert not stacks.matching("^PMPI_").entries
        assert (out / f"ranks/{rank:04}/flame.svg").exists()


@pytest.mark.parametrize("mpi", MPIRUN)
def test_two_simultaneous_launches_are_kept_apart(out, mpi):
    steps = [0.1, 0.3]
    both = " & ".join(f"TMPDIR=$(mktemp -dp .) {shlex.join(staircase(mpi, s, 2))}" for s in steps)
    recording = record(out, "sh", "-c", f"{both}; wait")
    rows = recording.ranks()
    assert [row["rank"] for row in rows] == [0, 1, 0, 1]
    assert sorted(float(row["command"].split()[1]) for row in rows) == sorted(2 * steps)
    for row in rows:
        stacks = recording.stacks("--world", row["world"], "--ranks", row["rank"])
        seconds = (row["rank"] + 1) * float(row["command"].split()[1])
        assert_spinner(stacks, ("stairs::climb",), seconds)
