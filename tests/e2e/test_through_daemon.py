"""A user without privileges records with BPF through the daemon, and sees only their own."""

import json
import os
import shutil
import socket
import struct
import subprocess

import pytest

from attaching import attach, open_gate, start_at_gate
from harness import (
    AS_NOBODY,
    NOBODY,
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

pytestmark = pytest.mark.root

SECONDS = 0.15
ONLY_DAEMON = ("--sampler", "daemon")
# As in collect/control.h.
CONTROL_INVITE = 0
CONTROL_HEAD = struct.Struct("iqq")


class User:
    """nobody, on a node with this daemon. The jobs are outside the cgroup that it records itself."""

    def __init__(self, daemon):
        self.daemon, self.workloads = daemon, daemon.workloads
        self.env = {"RANKFLAME_CONFIG": daemon.config}

    def start(self, out, *command, options=(), env=None, rate=1999, **start_options):
        line = record_command(out, *command, rate=rate, options=options, program=self.daemon.program)
        return start(*AS_NOBODY, *line, env=self.env | (env or {}), **start_options)

    def record(self, out, *command, status=0, **options):
        return Recording(out, finish(self.start(out, *command, **options), status))

    def start_waiting(self, out, **options):
        """Returns once it has worked. A line of input ends it with status 3."""
        script = f"{self.workloads}/spinner {SECONDS}; echo; read _; exit 3"
        process = self.start(out, "sh", "-c", script, stdin=subprocess.PIPE, **options)
        assert process.stdout.readline() == "\n"
        return process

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


def test_kernels_are_timed(user, out, work):
    env = {"POCL_CACHE_DIR": work, "HOME": work, "POCL_WORK_GROUP_SPECIALIZATION": 0}
    job = [user.workloads / "opencl-lifecycle", "start", "launch", "finish"]
    recording = user.record(out, *job, options=ONLY_DAEMON, env=env, rate=199)
    (kernel,) = recording.table("kernels")
    assert (kernel["calls"], kernel["timing"]) == (100, "device")


def test_the_heap_matches_the_programs_ledger(user, out):
    options = ("--heap", *ONLY_DAEMON)
    recording = user.record(out, user.workloads / LEDGER.name, options=options, rate=199)
    truth = json.loads(recording.result.stdout)
    found = sites(recording, "heap")
    for site in "leak", "untouched":
        assert list(found[site]) == truth[site]
    print(recording.result.stderr, truth, found)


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


def test_it_writes_only_where_the_user_may(user, work):
    (work / "closed").mkdir(mode=0o755)
    result = user.record(work / "closed", "true", options=ONLY_DAEMON, status=125).result
    assert_one_line(result, f"cannot write {work}/closed/data: Permission denied")
    user.record(work / "out", "./missing", options=ONLY_DAEMON, status=127)
    assert [path.name for path in work.rglob("*")] == ["closed"]


def test_a_daemon_that_stops_leaves_the_job_alone_and_a_profile(user, out):
    process = user.start_waiting(out)
    wait_for(lambda: run(user.daemon.program, "export", "--format", "folded", out, status=None).stdout.count("plain_work"))
    user.daemon.stop()
    assert "the daemon has ended the recording early" in process.stderr.readline()
    assert summaries(finish(process, 3, "\n").stderr) == 1
    assert Recording(out).stacks().through("plain_work").entries


def test_the_daemons_collector_ends_with_the_users(user, out):
    def lent():
        return [p for p in user.daemon.processes if process_status(p).get("Name") == "rf-lent"]

    process = user.start_waiting(out)
    assert len(lent()) == 1
    (own,) = [p for p in descendants(process.pid) if process_status(p)["Name"] == "rf-collector"]
    os.kill(own, 9)
    wait_for(lambda: not lent())
    assert "the collector has died" in finish(process, 3, "\n").stderr
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), SECONDS)


def order_as_nobody(daemon, directory, **changes):
    """Returns the socket of the collector that the daemon has started."""
    order = {"run": "20260101T000000000Z-test", "frequency_hz": 99, "duration_ns": 0, "pids": []}
    order |= {"heap_interval": 0, "memory": 1, "umask": 0, "uid": 0, "self": 0} | changes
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


def test_an_invitation_for_another_users_process_is_refused(user, work):
    other = start("sleep", 100)
    with order_as_nobody(user.daemon, work) as control:
        control.recv(4096)
        control.send(CONTROL_HEAD.pack(CONTROL_INVITE, other.pid, 0) + b"\0")
        assert b"only your own processes" in control.recv(4096)
    assert {path.stat().st_uid for path in work.rglob("*")} == {NOBODY}
