"""record attaches to a running job, sees what it would have seen launched, and lets go."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from attaching import SHELL_FUNCTIONS, attach, open_gate, record_to_end, start_at_gate
from harness import (
    AS_NOBODY,
    MPIRUN,
    NOBODY,
    RANKFLAME,
    RATE,
    SPINNER,
    UNDER_SUDO_FROM_NOBODY,
    WORKLOADS,
    Recording,
    assert_one_line,
    assert_seconds,
    assert_spinner,
    children,
    cpu_seconds,
    descendants,
    finish,
    is_running,
    process_status,
    rankflame,
    record,
    run,
    start,
    tolerance,
    wait_for,
    wait_for_descendants,
)

pytestmark = pytest.mark.root

FIRST = WORKLOADS / "spinner-first"
SECOND = WORKLOADS / "spinner-second"
STEP = 0.15
WITH_CAPABILITIES = [*AS_NOBODY, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]


def start_staircase(mpi, **options):
    program = WORKLOADS / f"staircase-{mpi}"
    return start_at_gate(*MPIRUN[mpi], "-n", 4, program, STEP, waiters=4, **options)


def assert_staircase(recording, *selection, ranks=range(4)):
    assert [row["rank"] for row in recording.ranks(*selection)] == list(ranks)
    for rank in ranks:
        stacks = recording.stacks(*selection, "--ranks", rank)
        assert_spinner(stacks, ("MAIN__", "stairs::climb"), (rank + 1) * STEP)


def in_own_pid_namespace(script, status=0):
    """--job looks at every process that it can see, so it is shown only these."""
    shell = ["unshare", "--pid", "--fork", "--mount-proc", "bash", "-ec", SHELL_FUNCTIONS + script]
    return run(*shell, env={"RANKFLAME": RANKFLAME, "WORKLOADS": WORKLOADS}, status=status)


@pytest.mark.parametrize("mpi", MPIRUN)
def test_a_launchers_pid_gives_its_ranks_and_their_waiting(out, mpi):
    job = start_staircase(mpi)
    recording = record_to_end(out, "--pid", job.pid)
    waited = {int(rank): float(s) for rank, s in map(str.split, finish(job).stdout.splitlines())}
    assert_staircase(recording)
    for row in recording.ranks():
        assert "staircase" in row["command"]
        reducing = recording.stacks("--ranks", row["rank"]).matching("(?i)^MPI_Allreduce")
        assert_seconds(reducing, waited[row["rank"]])
        assert row["mpi_s"] >= 0.99 * reducing.seconds
    assert recording.sql("SELECT state FROM run") == [("finished",)]
    assert (out / "ranks/0003/flame.svg").exists()


@pytest.mark.parametrize("mpi", MPIRUN)
def test_two_jobs_at_once_are_kept_apart(out, mpi):
    jobs = [start_staircase(mpi) for _ in range(2)]
    recording = record_to_end(out, "--pid", ",".join(str(job.pid) for job in jobs))
    worlds = {row["world"] for row in recording.ranks()}
    assert len(worlds) == 2 and len(recording.table("jobs")) == 2
    for world in worlds:
        assert_staircase(recording, "--world", world)


@pytest.mark.parametrize("mpi", MPIRUN)
def test_the_pids_of_ranks_give_those_ranks_in_one_world(out, mpi):
    job = start_staircase(mpi)
    by_rank = {}
    for pid in wait_for_descendants(job.pid, f"staircase-{mpi}"[:15]):
        variables = Path(f"/proc/{pid}/environ").read_text()
        by_rank[int(re.search(r"PMIX?_RANK=(\d)", variables)[1])] = pid
    recording = record_to_end(out, "--pid", by_rank[1], "--pid", by_rank[3])
    assert_staircase(recording, ranks=[1, 3])
    assert len({row["world"] for row in recording.table("ranks")}) == 1


def test_chosen_ranks_alone_are_recorded(out):
    job = start_staircase("mpich")
    recording = record_to_end(out, "--pid", job.pid, "--ranks", "1,3")
    assert_staircase(recording, ranks=[1, 3])
    assert len(recording.table("ranks")) == 2
    assert "--ranks 1,3" in recording.result.stderr and " 0 lost" in recording.result.stderr


def test_chosen_ranks_of_a_command(out):
    job = [*MPIRUN["openmpi"], "-n", 1, FIRST, 0.2, ":", "-n", 1, SECOND, 0.3]
    recording = record(out, *job, options=["--ranks", 1])
    assert [row["rank"] for row in recording.table("ranks")] == [1]
    assert_spinner(recording.stacks(), ("main", "second_work"), 0.3)
    assert b"first_work" not in recording.store.read_bytes()


def test_descendants_present_and_future_and_no_others(out):
    start("sh", "-c", 'while :; do "$0" 0.05; done', WORKLOADS / "recursion")
    script = '("$0" 0.2; "$@") & wait'
    job = start_at_gate("sh", "-c", script, SPINNER, *MPIRUN["mpich"], "-n", 2, FIRST, 0.2)
    recording = record_to_end(out, "--pid", job.pid)
    assert_spinner(recording.stacks(), ("main", "plain_work"), 0.2)
    assert [row["rank"] for row in recording.ranks()] == [0, 1]
    assert_spinner(recording.stacks("--ranks", "0-1"), ("main", "first_work"), 0.4)
    assert b"workloads/recursion" not in recording.store.read_bytes()


def test_it_waits_for_a_descendant_that_outlives_the_pid(out):
    job = start_at_gate(SPINNER, 0, "setsid", "--fork", FIRST, 0.4)
    assert_spinner(record_to_end(out, "--pid", job.pid).stacks(), ("main", "first_work"), 0.4)


def test_a_rank_that_uses_no_cpu_is_listed(out):
    job = start(*MPIRUN["openmpi"], "-n", 1, "sleep", 60, ":", "-n", 1, SPINNER, 60)
    wait_for_descendants(job.pid, "sleep")
    wait_for_descendants(job.pid, "spinner")
    recording = Recording(out, finish(attach(out, "--pid", job.pid, "--duration", "300ms")))
    idle, busy = recording.ranks()
    assert (idle["rank"], idle["samples"], idle["command"]) == (0, 0, "sleep 60")
    assert busy["rank"] == 1 and busy["samples"] > 0


def test_a_deleted_program_and_a_replaced_library(out, work):
    def start_host():
        shutil.copy(WORKLOADS / "plugin_host", "host")
        job = start_at_gate("./host", "./plugin.so", "./plugin.so", 60, 1)
        os.unlink("host")
        return job

    shutil.copy(WORKLOADS / "plugin-a.so", "plugin.so")
    jobs = {"a": start_host()}
    shutil.copy(WORKLOADS / "plugin-b.so", "new.so")
    os.rename("new.so", "plugin.so")
    jobs["b"] = start_host()
    open_gate()
    finish(attach(out, "--pid", f"{jobs['a'].pid},{jobs['b'].pid}", "--duration", 0.5))
    stacks = Recording(out).stacks("--by", "process")
    for name, job in jobs.items():
        own = stacks.matching(rf"(?<!\d){job.pid}$").matching("_work$")
        path = ("main", "host_of_a", "plugin_run", f"plugin_{name}_caller", f"plugin_{name}_work")
        assert own.entries and own.through(*path).entries == own.entries, stacks


def test_a_program_in_a_mount_namespace_which_can_then_be_unmounted(out, work):
    (work / "bin").mkdir()
    shutil.copy(SECOND, work / "bin/app")
    script = 'mount -t tmpfs none bin && cp "$0" bin/app && bin/app 0.3 && umount bin'
    job = start_at_gate("unshare", "--mount", "sh", "-c", script, FIRST)
    stacks = record_to_end(out, "--pid", job.pid).stacks()
    finish(job)
    assert_spinner(stacks, ("main", "first_work"), 0.3)
    assert "second_work" not in stacks.names


def test_a_process_whose_first_thread_has_exited(out):
    job = start_at_gate(WORKLOADS / "lost_leader", 0.3, env={"PMI_RANK": 5})
    (thread,) = set(os.listdir(f"/proc/{job.pid}/task")) - {str(job.pid)}
    recording = record_to_end(out, "--pid", thread)
    assert [(row["rank"], row["pid"]) for row in recording.ranks()] == [(5, job.pid)]
    assert_spinner(recording.stacks(), ("survive", "survivor_work"), 0.3)


def test_a_job_by_its_id_with_the_steps_that_start_later(work):
    in_own_pid_namespace(f"""
        step() {{ env SLURM_JOB_ID=$1 SLURM_STEP_ID=$2 SLURM_PROCID=$3 "${{@:4}}"; }}
        step 12 0 0 {SPINNER} 0.2 env -i {SPINNER} 0.1 >>log &
        step 12 0 1 {SPINNER} 0.4 >>log &
        step 123 0 0 {SECOND} 0.1 >>log &
        await has_lines 3 log
        attach -o out -F {RATE} --job 12
        for i in $(seq 10); do GATE=/ step 12 1 0 {FIRST} 0.03; done
        GATE=/ step 1 1 0 {SECOND} 0.1
        touch $GATE
        wait $recorder""")
    recording = Recording(work / "out")
    ranks = [(row["job"], row["world"], row["rank"]) for row in recording.ranks()]
    assert ranks == [("12", "12.0", 0), ("12", "12.0", 1), ("12", "12.1", 0)]
    assert_spinner(recording.stacks("--world", "12.0"), ("main", "plain_work"), 0.7)
    assert_spinner(recording.stacks("--world", "12.1"), ("main", "first_work"), 0.3)
    assert b"spinner-second" not in recording.store.read_bytes()


def test_only_allow_listed_variables_are_kept(out):
    job = start_at_gate(SPINNER, 0.05, env={"PMI_RANK": 0, "TOKEN": "hunter2"})
    recording = record_to_end(out, "--pid", job.pid)
    assert len(recording.ranks()) == 1 and b"hunter2" not in recording.store.read_bytes()


def test_files_are_opened_as_the_jobs_user_and_results_belong_to_the_caller(out, public_build):
    job = start_at_gate(*AS_NOBODY, public_build / "workloads/spinner", 0.2)
    other = start_at_gate(SECOND, 0.2)
    recording = record_to_end(out, "--pid", f"{job.pid},{other.pid}", env=UNDER_SUDO_FROM_NOBODY)
    assert_spinner(recording.stacks("--user", "nobody"), ("main", "plain_work"), 0.2)
    assert_spinner(recording.stacks("--user", "root"), ("main", "second_work"), 0.2)
    assert recording.store.stat().st_uid == NOBODY


def test_a_user_with_capabilities_attaches_to_their_own_process(out, public_build):
    job = start_at_gate(*AS_NOBODY, public_build / "workloads/spinner", 0.2)
    program = public_build / "rankflame"
    recording = record_to_end(out, "--pid", job.pid, prefix=WITH_CAPABILITIES, program=program)
    assert_spinner(recording.stacks(), ("main", "plain_work"), 0.2)


def bpf_programs_of(pid):
    infos = (path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return {int(found[1]) for info in infos if (found := re.search(r"prog_id:\s+(\d+)", info))}


def loaded_bpf_programs():
    return {program["id"] for program in json.loads(run("bpftool", "-j", "prog").stdout)}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_detaching_leaves_nothing_and_the_job_runs_on(out, number):
    job = start(SPINNER, 600)
    wait_for(lambda: cpu_seconds(job.pid) > 0.02)
    maps = Path(f"/proc/{job.pid}/maps").read_text()
    recorder = attach(out, "--pid", job.pid)
    before = cpu_seconds(job.pid)
    wait_for(lambda: cpu_seconds(job.pid) > before + 0.3)
    programs, helpers = bpf_programs_of(*children(recorder.pid)), descendants(recorder.pid)
    assert programs
    recorder.send_signal(number)
    finish(recorder, -number if number == signal.SIGKILL else 0)
    wait_for(lambda: not any(map(is_running, helpers)) and not programs & loaded_bpf_programs())
    assert is_running(job.pid) and Path(f"/proc/{job.pid}/maps").read_text() == maps
    recording = Recording(out)
    assert recording.stacks().through("main", "plain_work").seconds > 0.3 - tolerance(0.3)
    state = "interrupted" if number == signal.SIGKILL else "finished"
    assert recording.sql("SELECT state FROM run") == [(state,)]


def test_the_duration_ends_the_recording_and_not_the_job(out):
    job = start(SPINNER, 600)
    finish(attach(out, "--pid", job.pid, "--duration", "0.4s"))
    recording = Recording(out)
    ((span_ns,),) = recording.sql("SELECT end_ns - start_ns FROM run")
    assert span_ns >= 0.4e9 and 0 < recording.stacks().seconds <= span_ns / 1e9 + 0.01
    assert is_running(job.pid)


def test_a_command_runs_on_after_the_duration(out):
    script = f'until [ -e {out}/flame.svg ]; do "$0" 0.05; done; "$1" 0.1; exit 3'
    recording = record(
        out, "sh", "-c", script, FIRST, SECOND, options=["--duration", 0.3], status=3
    )
    assert "first_work" in recording.result.stderr and "outlived" in recording.result.stderr
    assert "second_work" not in recording.stacks().names


def test_a_processs_true_start_is_stored(out):
    before = time.monotonic_ns()
    job = start_at_gate(SPINNER, 0.05)
    after = time.monotonic_ns()
    ((start_ns,),) = record_to_end(out, "--pid", job.pid).sql("SELECT start_ns FROM processes")
    assert before - 11e6 <= start_ns <= after


def test_more_files_than_descriptors(out, work):
    for i in range(120):
        shutil.copy("/bin/sleep", work / f"idle{i}")
    script = 'for i in $(seq 0 119); do ./idle$i 600 & done; cp "$0" app; ./app 0.3'
    job = start_at_gate("sh", "-c", script, SPINNER, stderr=None)
    os.unlink("app")
    idlers = [pid for pid in children(job.pid) if process_status(pid)["Name"] != "app"]
    fixed_limit = ["prlimit", "--nofile=128:128", "setpriv", "--bounding-set=-sys_resource"]
    recorder = attach(out, "--pid", job.pid, prefix=fixed_limit)
    open_gate()
    job.wait()
    for pid in idlers:
        os.kill(pid, signal.SIGKILL)
    finish(recorder)
    assert_spinner(Recording(out).stacks(), ("__libc_start_call_main", "main", "plain_work"), 0.3)


def test_a_job_that_the_shell_left_to_record_with_its_exec(out):
    script = '"$0" 60 & exec "$1" record -o out --duration 0.3 --pid $!'
    recorder = start("sh", "-c", script, SPINNER, RANKFLAME, stdout=None, stderr=None)
    (job,) = wait_for_descendants(recorder.pid, "spinner")
    assert recorder.wait() == 0
    os.kill(job, signal.SIGKILL)
    assert Recording(out).stacks().through("main", "plain_work").entries


def assert_refused(out, result, *patterns):
    assert result.returncode == 125
    assert_one_line(result, *patterns)
    assert not out.exists()


def test_a_process_that_is_gone(out):
    job = start("true")
    wait_for(lambda: not is_running(job.pid))
    for _ in "a zombie", "reaped":
        result = rankflame("record", "-o", out, "--pid", job.pid, status=None)
        assert_refused(out, result, f"no process {job.pid}", "with ps")
        job.wait()


@pytest.mark.parametrize("user", [AS_NOBODY, WITH_CAPABILITIES], ids=["plain", "capabilities"])
def test_another_users_process(out, public_build, user):
    job = start("sleep", 600)
    line = [public_build / "rankflame", "record", "-o", out, "--pid", job.pid]
    result = run(*user, *line, status=None)
    assert_refused(out, result, rf"process {job.pid} belongs to another user \(root\)", "sudo")


def test_an_unknown_job_is_answered_with_the_known_ones(out):
    script = f"""
        SLURM_JOB_ID=77 {SPINNER} 0 >log &
        await has_lines 1 log
        $RANKFLAME record -o out --job 7"""
    assert_refused(out, in_own_pid_namespace(script, None), "job '7' has no process", "here: 77")


def test_ranks_that_are_not_there(out):
    job = start_at_gate(*MPIRUN["mpich"], "-n", 2, SPINNER, 0, waiters=2)
    result = rankflame("record", "-o", out, "--pid", job.pid, "--ranks", "2-9", status=None)
    assert_refused(out, result, "none of the ranks", "among 0-1")


def test_a_proc_of_another_pid_namespace(out):
    result = run("unshare", "--pid", "--fork", RANKFLAME, "record", "--pid", 1, status=None)
    assert_refused(out, result, "another PID namespace", "--mount-proc")


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        (["--pid", "12x"], "'12x' is no list of processes"),
        (["--pid", "0"], "'0' is no list"),
        (["--pid", "-4"], "'-4' is no list"),
        (["--pid", ","], "',' is no list"),
        (["--pid", "4194305", "7"], "commas between pids"),
        (["--pid", "4194305", "--", "true"], "either attach.*or run a command"),
        (["--pid", "4194305", "--job", "7"], "--job cannot follow --pid 4194305"),
        (["--job", ""], "after --job is empty"),
        (["--cgroup", "/no/such/group"], "no cgroup '/no/such/group'.*/sys/fs/cgroup"),
        (["--cgroup", "/usr/share"], "no cgroup '/usr/share'"),
        (["--duration", "soon", "true"], "'soon' is no length of time.*30s"),
        (["--duration", "0", "true"], "'0' is no length of time"),
        (["--ranks", "3-1", "true"], "runs backwards"),
        ([], "no command.*--pid"),
    ],
)
def test_bad_options(out, options, pattern):
    assert_refused(out, rankflame("record", "-o", out, *options, status=None), pattern)
