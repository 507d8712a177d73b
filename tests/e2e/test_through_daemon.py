"""A user without privileges records with BPF through the daemon, and sees only their own."""

import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from attaching import SHELL_FUNCTIONS, attach, open_gate, start_at_gate
from harness import (
    AS_NOBODY,
    NOBODY,
    UNDER_SUDO_FROM_NOBODY,
    Recording,
    assert_one_line,
    assert_spinner,
    descendants,
    finish,
    process_status,
    record_command,
    run,
    start,
    wait_for,
)
from memory import LEDGER, sites
from test_inside_launcher import summaries, task
from test_service import START_SYSTEMD, UNIT

pytestmark = pytest.mark.root

SECONDS = 0.15
ONLY_DAEMON = ("--sampler", "daemon")
# As in collect/control.h.
CONTROL_INVITE = 0
CONTROL_HEAD = struct.Struct("iqq")


class User:
    """nobody, on a node with this daemon. The jobs are outside the cgroup that it records."""

    def __init__(self, daemon):
        self.daemon, self.workloads = daemon, daemon.workloads
        self.env = {"RANKFLAME_CONFIG": daemon.config}

    def start(self, out, *command, options=(), env=None, rate=1999, **start_options):
        line = record_command(
            out, *command, rate=rate, options=options, program=self.daemon.program
        )
        return start(*AS_NOBODY, *line, env=self.env | (env or {}), **start_options)

    def record(self, out, *command, status=0, **options):
        return Recording(out, finish(self.start(out, *command, **options), status))

    def start_waiting(self, out, **options):
        """Returns once it has worked. A line of input ends it with status 3."""
        script = f"{self.workloads}/spinner {SECONDS}; echo; read _; exit 3"
        process = self.start(out, "sh", "-c", script, stdin=subprocess.PIPE, **options)
        assert process.stdout.readline() == "\n"
        return process

    def lent(self):
        return [p for p in self.daemon.processes if process_status(p).get("Name") == "rf-lent"]

    def attach(self, out, *options):
        return attach(out, *options, prefix=AS_NOBODY, program=self.daemon.program, env=self.env)


@pytest.fixture
def user(new_daemon):
    return User(new_daemon(frequency=19, user_recordings=2).start())


def test_the_profile_is_the_users_own_and_as_good_as_roots(user, out):
    recording = user.record(out, user.workloads / "spinner", SECONDS, umask=0o027)
    assert recording.sql("SELECT sampler, state FROM run") == [("daemon", "finished")]
    assert_spinner(recording.stacks(), ("main", "plain_work"), SECONDS)
    assert summaries(recording.result.stderr) == 1
    assert {(p.stat().st_uid, p.stat().st_mode & 0o027) for p in out.rglob("*")} == {(NOBODY, 0)}


def assert_kernels(recording):
    (kernel,) = recording.table("kernels")
    assert (kernel["calls"], kernel["timing"]) == (100, "device")
    assert kernel["total_ns"] > 0


def assert_heap(recording, ledger):
    truth, found = json.loads(ledger), sites(recording, "heap")
    for site in truth.keys() - {"by_mmap", "overlay", "in_small_blocks"}:
        assert list(found[site]) == truth[site]


@pytest.mark.full
def test_kernels_are_timed(user, out, work):
    env = {"POCL_CACHE_DIR": work, "HOME": work, "POCL_WORK_GROUP_SPECIALIZATION": 0}
    job = [user.workloads / "opencl-lifecycle", "start", "launch", "finish"]
    assert_kernels(user.record(out, *job, options=ONLY_DAEMON, env=env, rate=199))


@pytest.mark.full
@pytest.mark.parametrize(
    "container", [[], ["unshare", "--user", "--map-current-user"]], ids=["bare", "rootless"]
)
def test_the_heap_matches_the_programs_ledger(user, out, container):
    job = [*container, user.workloads / LEDGER.name]
    recording = user.record(out, *job, options=("--heap", *ONLY_DAEMON), rate=199)
    assert_heap(recording, recording.result.stdout)


@pytest.mark.full
@pytest.mark.time_limit(1200)
def test_under_the_shipped_unit_ranks_get_stacks_kernels_and_the_heap(
    new_guest, work, public_build
):
    script = f"""
        build={public_build} unit={UNIT}
        as="{" ".join(AS_NOBODY)}"
        record="$as $build/rankflame record -F 49"
        sysctl -q kernel.perf_event_paranoid=2 vm.overcommit_memory=1
        mkdir /run/spool
        {START_SYSTEMD}
        await grep -sq . /run/said; cat /run/said; grep -q 'recording the node' /run/said
        unset GATE
        for rank in 0 1; do
            PMI_RANK=$rank PMI_SIZE=2 $record -o ranks -- $build/workloads/spinner 1 & ranks+=" $!"
        done
        wait $ranks
        $record -o heap --heap -- $build/workloads/{LEDGER.name} 10000 >ledger
        POCL_CACHE_DIR=$PWD POCL_WORK_GROUP_SPECIALIZATION=0 \\
            $record -o kernels -- $build/workloads/opencl-lifecycle start launch finish
        systemctl --user stop rankflame
    """
    with new_guest("6.1") as guest:
        guest.run(SHELL_FUNCTIONS + script, time_limit=1100)
    ranks, heap, kernels = recordings = [Recording(work / n) for n in ("ranks", "heap", "kernels")]
    for recording in recordings:
        assert recording.sql("SELECT sampler, state FROM run") == [("daemon", "finished")]
        assert recording.store.stat().st_uid == NOBODY
    for rank in 0, 1:
        assert_spinner(ranks.stacks("--ranks", rank), ("main", "plain_work"), 1, rate=49)
    assert_heap(heap, Path("ledger").read_text())
    assert_kernels(kernels)


@pytest.mark.full
def test_it_works_with_the_units_capabilities_and_read_only_view(new_daemon, out, work):
    names = re.findall(r"CAP_(\w+)", "".join(re.findall("(?m)^Capability.*\n", UNIT.read_text())))
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        names.append("SYS_ADMIN")
    confine = f'mount --bind -o ro {work} {work} && ! touch {work}/x && exec "$@"'
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in names)])
    prefix = ["unshare", "--mount", "sh", "-c", confine, "sh", "setpriv", "--bounding-set", bounds]
    user = User(new_daemon(prefix=prefix, frequency=19).start())
    recording = user.record(out, user.workloads / "spinner", SECONDS, options=ONLY_DAEMON)
    assert_spinner(recording.stacks(), ("main", "plain_work"), SECONDS)


@pytest.mark.full
def test_a_refusal_falls_back_to_the_next_way(user, out):
    recording = user.record(out, user.workloads / "spinner", 0.02, rate=2500)
    assert "up to 2000 Hz: lower -F; trying without the daemon" in recording.result.stderr
    assert recording.sql("SELECT sampler FROM run")[0][0] in ("perf", "timer")


@pytest.mark.full
def test_a_nodes_ranks_share_one_of_the_daemons_collectors(user, out):
    ranks = [user.start_waiting(out, env=task(r, 1, 3), options=ONLY_DAEMON) for r in range(3)]
    assert summaries("".join(finish(each, 3, "\n").stderr for each in ranks)) == 1
    for rank in range(3):
        assert_spinner(Recording(out).stacks("--ranks", rank), ("main", "plain_work"), SECONDS)


def test_what_runs_with_privileges_is_left_out(user, out, tmpfs):
    place = tmpfs("suid,mode=755")
    shutil.copy("/usr/bin/setpriv", place / "raise")
    os.chown(place / "raise", 1, NOBODY)
    (place / "raise").chmod(0o4750)
    shutil.copy(user.workloads / "spinner-second", place / "others-program")
    other = f"{place}/raise --reuid=1 sh -c '$0-program {SECONDS}; true' $OTHER"
    script = f"{other} && {user.workloads}/spinner {SECONDS}"
    recording = user.record(out, "sh", "-c", script, env={"OTHER": place / "others"})
    assert_spinner(recording.stacks(), ("main", "plain_work"), SECONDS)
    assert not recording.stacks().through("second_work").entries
    assert recording.sql("SELECT DISTINCT uid FROM processes") == [(NOBODY,)]
    assert b"others-program" not in recording.store.read_bytes()
    assert "as another user or with privileges is unseen" in recording.result.stderr


@pytest.mark.full
@pytest.mark.parametrize("by", ["--pid", "--job"])
def test_attaching_takes_the_users_own_part_of_a_job(user, out, by):
    job = {"SLURM_JOB_ID": f"test-{os.getpid()}"}
    own = start_at_gate(*AS_NOBODY, user.workloads / "spinner-first", SECONDS, env=job)
    start_at_gate(user.workloads / "spinner-second", 0.05, "sleep", 100, env=job)
    recorder = user.attach(out, by, own.pid if by == "--pid" else job["SLURM_JOB_ID"])
    assert "attached to 1 process" in recorder.greeting
    open_gate()
    recording = Recording(out, finish(recorder))
    assert_spinner(recording.stacks(), ("main", "first_work"), SECONDS)
    assert b"spinner-second" not in recording.store.read_bytes()


@pytest.mark.full
def test_limits_are_kept_and_named(user, out, work):
    def refusal(**options):
        return user.record(out, "true", options=ONLY_DAEMON, status=125, **options).result

    assert_one_line(refusal(rate=5000), "up to 2000 Hz")
    first = user.start_waiting(work / "first")
    assert_one_line(refusal(), "raise user_recordings")
    finish(first, 3, "\n")
    user.daemon.reload(user_recordings=0)
    assert_one_line(refusal(), "does not record for users")
    user.daemon.stop()
    assert_one_line(refusal(), "no daemon listens")
    assert not out.exists()


@pytest.mark.full
def test_it_writes_only_where_the_user_may(user, work):
    (work / "closed").mkdir(mode=0o755)
    result = user.record(work / "closed", "true", options=ONLY_DAEMON, status=125).result
    assert_one_line(result, f"cannot write {work}/closed/data: Permission denied")
    user.record(work / "out", "./missing", options=ONLY_DAEMON, status=127)
    assert [path.name for path in work.rglob("*")] == ["closed"]


@pytest.mark.parametrize("way", [pytest.param("daemon", marks=pytest.mark.full), "bpf"])
def test_a_link_through_another_users_process_leads_nowhere(user, work, out, way):
    """Anybody may write that folder, but only root can get to it."""
    inner = work / "closed/open"
    inner.mkdir(parents=True)
    inner.parent.chmod(0o700)
    inner.chmod(0o777)
    other = start("env", "-C", inner, "sh", "-c", "echo; exec sleep 100")
    other.stdout.readline()
    out.mkdir()
    (out / "data").symlink_to(f"/proc/{other.pid}/cwd")
    line = record_command(out, "true", options=("--sampler", way), program=user.daemon.program)
    prefix, env = (AS_NOBODY, user.env) if way == "daemon" else ([], UNDER_SUDO_FROM_NOBODY)
    result = run(*prefix, *line, env=env, status=None)
    assert not list(inner.iterdir())
    assert_one_line(result, f"cannot write {out}/data")


@pytest.mark.full
def test_a_daemon_that_stops_leaves_the_job_alone_and_a_profile(user, out):
    process = user.start_waiting(out)
    export = [user.daemon.program, "export", "--format", "folded", out]
    wait_for(lambda: "plain_work" in run(*export, status=None).stdout)
    user.daemon.stop()
    assert "the daemon has ended the recording early" in process.stderr.readline()
    assert summaries(finish(process, 3, "\n").stderr) == 1
    assert Recording(out).stacks().through("plain_work").entries


@pytest.mark.full
def test_the_daemons_collector_ends_with_the_users(user, out):
    process = user.start_waiting(out)
    (lent,) = user.lent()
    assert Path(f"/proc/{lent}/oom_score_adj").read_text() == "1000\n"
    (own,) = [p for p in descendants(process.pid) if process_status(p)["Name"] == "rf-collector"]
    os.kill(own, signal.SIGKILL)
    wait_for(lambda: not user.lent())
    assert "the collector has died" in finish(process, 3, "\n").stderr
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), SECONDS)


@pytest.mark.full
def test_a_stuck_daemon_holds_up_a_nodes_ranks_only_once(user, out):
    ranks = [user.start_waiting(out, env=task(0, 1, 8))]
    (lent,) = user.lent()
    os.kill(lent, signal.SIGSTOP)
    script = ["sh", "-c", "echo; read _; exit 3"]
    ranks += [
        user.start(out, *script, env=task(rank, 1, 8), stdin=subprocess.PIPE)
        for rank in range(1, 8)
    ]
    try:
        said = "".join(finish(each, 3, "\n").stderr for each in ranks)
    finally:
        os.kill(lent, signal.SIGKILL)
    assert said.count("the daemon did not answer") == 1, said


@pytest.mark.full
def test_a_recording_that_outgrows_max_memory_ends_and_the_job_goes_on(user, out):
    user.daemon.reload(max_memory="8M")
    process = user.start_waiting(out)
    wait_for(lambda: not user.lent())
    assert "grew past max_memory" in " ".join(finish(process, 3, "\n").stderr.split())


@pytest.mark.full
def test_root_keeps_to_the_callers_processes_if_asked(user, out):
    job = {"SLURM_JOB_ID": f"test-{os.getpid()}"}
    start_at_gate(*AS_NOBODY, user.workloads / "spinner-first", 0.02, env=job)
    start_at_gate(user.workloads / "spinner-second", 0.02, env=job)
    options = ["--own", "--job", job["SLURM_JOB_ID"], *ONLY_DAEMON]
    recorder = attach(out, *options, env=user.env | UNDER_SUDO_FROM_NOBODY)
    open_gate()
    assert b"spinner-second" not in Recording(out, finish(recorder)).store.read_bytes()


def order_as_nobody(daemon, directory, **changes):
    """Returns the socket of the collector that the daemon has started."""
    order = {"run": "20260101T000000000Z-test", "frequency_hz": 99, "duration_ns": 0, "pids": []}
    order |= {"heap_interval": 0, "memory": 1, "umask": 0, "uid": 0, "self": 0, "own": 0} | changes
    os.seteuid(NOBODY)
    try:
        connection = daemon.connect()
    finally:
        os.seteuid(0)
    with connection:
        connection.sendall(b'{"ask": "record"}\n')
        assert "host" in json.loads(connection.recv(4096))
        place = os.open(directory, os.O_PATH)
        socket.send_fds(connection, [b"\0"], [place])
        os.close(place)
        connection.sendall(json.dumps(order).encode() + b"\n")
        return socket.socket(fileno=socket.recv_fds(connection, 1, 1)[1][0])


@pytest.mark.full
def test_an_invitation_for_another_users_process_is_refused(user, work):
    other = start("sleep", 100)
    with order_as_nobody(user.daemon, work) as control:
        control.recv(4096)
        control.send(CONTROL_HEAD.pack(CONTROL_INVITE, other.pid, 0) + b"\0")
        assert b"only your own processes" in control.recv(4096)
    assert {path.stat().st_uid for path in work.rglob("*")} == {NOBODY}
