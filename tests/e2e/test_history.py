"""Asking for a job or a span: of the daemon, the spool and a directory."""

import json
import os
import re
import shutil
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from daemons import RATE, iso, lifetime
from gpu_stand_in import GIB, HOLDER, Client, StandInNode
from harness import (
    AS_NOBODY,
    MPIRUN,
    NOBODY,
    SPINNER,
    WORKLOADS,
    assert_one_line,
    assert_spinner,
    finish,
    rankflame,
    record,
    run,
    wait_for,
)
from memory import MIB, STEPS

pytestmark = pytest.mark.root

FIRST, SECOND = WORKLOADS / "spinner-first", WORKLOADS / "spinner-second"
LAUNCH = {"SLURM_STEP_ID": 0, "SLURM_NTASKS": 2, "SLURM_STEP_NUM_TASKS": 2, "SLURM_LOCALID": 0}


def on_host(name):
    return ["unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "sh"]


def test_a_span_has_what_ran_in_it_and_is_stated(new_daemon):
    daemon = new_daemon(window="1s").start()
    daemon.run_job(FIRST, 0.5)
    between = time.time()
    daemon.run_job(SECOND, 0.5, job=2)
    daemon.await_end_of(2)

    def read_settled(place):
        """Samples that wait for an unwind table come after their job's end."""
        spans = [("--until", iso(between)), ("--since", iso(between)), ("--since", "2h ago")]
        before, *parts = (daemon.stacks(*span, *place) for span in (spans[-1], *spans))
        return before.seconds == parts[-1].seconds > 0.75 and parts

    for place in (), (daemon.history.directory,):
        early, late, whole = wait_for(lambda place=place: read_settled(place))
        assert_spinner(early, ("main", "first_work"), 0.5, RATE)
        assert_spinner(late, ("main", "second_work"), 0.5, RATE)
        assert "second_work" not in early.names and "first_work" not in late.names
        assert early.seconds + late.seconds == approx(whole.seconds)

    tokyo = {"TZ": "Asia/Tokyo"}
    since, until = (
        datetime.fromtimestamp(between + step, ZoneInfo("Asia/Tokyo")) for step in (-60, 60)
    )
    span = ["--since", f"{since:%H:%M}", "--until", f"{until:%H:%M}"]
    stated = f"{since:%F %H:%M}:00 to .*{until:%H:%M}:00 JST \\(UTC\\+09:00\\)"
    assert re.search(stated, " ".join(daemon.ask("report", *span, env=tokyo).stdout.split()))
    assert re.search(stated, daemon.ask("report", "--table", "jobs", *span, env=tokyo).stderr)
    assert_one_line(
        daemon.ask("report", "--until", "2020-01-01", status=1), "nothing until 2020-01-01 00:00:00"
    )
    assert_one_line(daemon.ask("report", "--job", 99, status=1), "nothing of job 99")


def test_a_span_of_an_ordinary_recording(out):
    script = f"{FIRST} 0.3; date +%s.%N; {SECOND} 0.3"
    recording = record(out, "sh", "-c", script)
    late = recording.stacks("--since", iso(float(recording.result.stdout)))
    assert_spinner(late, ("main", "second_work"), 0.3)
    assert "first_work" not in late.names
    assert recording.export("folded", "--since", "1h ago") == recording.export("folded")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--since", "tea time"], 2, "'tea time'.*03:00"),
        (["--since", "1h ago", "--until", "2h ago"], 2, "ends before it begins"),
        (["--job", "7"], 1, "no daemon listens"),
        (["--user", "no-such-user"], 1, "no user 'no-such-user'"),
    ],
)
def test_bad_questions(work, options, status, words):
    Path("conf").write_text(f"socket = {work}/none")
    assert_one_line(rankflame("report", "--config", "conf", *options, status=status), words)


def test_the_spool_has_a_jobs_nodes_for_its_user_on_a_login_node(new_daemon, work):
    """One rank outlasts spool_every, and so has several parts."""
    spool = work / "spool"
    spool.mkdir()
    spool.chmod(0o755)
    nodes = [
        new_daemon(prefix=on_host(f"node{n}"), spool=spool, window="2s", spool_every="1s").start()
        for n in (0, 1)
    ]
    programs = nodes[0].workloads
    work_of = [
        [programs / "spinner-first", 0.5],
        [programs / "spinner-second", 0.5, "sh", "-c", f"sleep 5; {programs}/spinner 0.5"],
    ]
    jobs = [
        node.start_job(
            *work_of[rank], job="8/8", as_nobody=True, env=LAUNCH | {"SLURM_PROCID": rank}
        )
        for rank, node in enumerate(nodes)
    ]
    nodes[0].run_job(SPINNER, 0.2, job=9)
    for job in jobs:
        finish(job)
    login = new_daemon(spool=spool)
    row = wait_for(lambda: (row := login.await_end_of("8/8", as_nobody=True))["nodes"] == 2 and row)
    assert (row["ranks"], row["user"], row["state"]) == (2, "nobody", "finished")
    parts = list(spool.glob(f"{NOBODY}/*/*"))
    assert len(parts) > 2
    for path in *parts, parts[0].parent, spool / str(NOBODY):
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (NOBODY, 0)

    def folded(daemon, *options):
        return daemon.stacks("--job", "8/8", "--by", "rank", *options, as_nobody=True)

    for rank, name in (0, "first_work"), (1, "second_work"), (1, "plain_work"):
        assert_spinner(folded(login).through(f"rank_{rank}"), ("main", name), 0.5, RATE)
    # On a node the daemon has the same job, which must count once.
    assert folded(nodes[1]).entries == folded(login).entries
    assert folded(login, "--ranks", 1).seconds == approx(
        nodes[1].stop().stacks().through("_start").seconds, abs=0.1
    )
    assert [row["job"] for row in login.table("jobs", "--since", "1h ago", as_nobody=True)] == [
        "8/8"
    ]
    assert [row["job"] for row in login.table("jobs", "--since", "1h ago")] == ["8/8", "9"]


def test_a_spool_that_is_a_trap_or_absent_loses_nothing(new_daemon, work):
    spool, elsewhere = work / "spool", work / "elsewhere"
    daemon = new_daemon(spool=spool).start()
    daemon.run_job(daemon.workloads / "spinner", 0.3, job=7, as_nobody=True)
    daemon.await_log(f"cannot write job 7 to {spool}/{NOBODY}: No such file")
    for path in spool, elsewhere:
        path.mkdir()
        path.chmod(0o1777)
    (spool / str(NOBODY)).symlink_to(elsewhere)
    daemon.start_job("sleep", 600, job=8, as_nobody=True)
    daemon.reload()
    daemon.await_log("directories of that user's")
    assert not list(elsewhere.iterdir())
    assert "not that user's own" in daemon.ask("report", "--job", 7, as_nobody=True).stderr
    (spool / str(NOBODY)).unlink()
    daemon.stop()
    assert_spinner(daemon.stacks("--job", 7, as_nobody=True), ("main", "plain_work"), 0.3, RATE)
    assert daemon.table("jobs", "--job", 8, as_nobody=True)[0]["state"] == "running"


@pytest.mark.parametrize("thin_after", ["1h", "1ms"])
def test_what_a_process_did_with_privileges_is_not_its_users_to_see(new_daemon, tmpfs, thin_after):
    daemon = new_daemon(window="100ms", thin_after=thin_after, memory_on_all_calls="on").start()
    privileged = Path(shutil.copy(SECOND, tmpfs("suid")))
    privileged.chmod(0o4755)
    daemon.run_job(FIRST, 0.2, *AS_NOBODY, daemon.workloads / "spinner", 0.2, job=7)
    daemon.run_job(privileged, 0.2, job=8, as_nobody=True)
    daemon.await_end_of(8)
    written = set(daemon.history.directory.glob("data/*"))
    while thin_after == "1ms" and any(path.exists() for path in written if "window" in path.name):
        time.sleep(0.2)
    assert_spinner(daemon.stacks("--job", 7, as_nobody=True), ("main", "plain_work"), 0.2, RATE)
    assert {"first_work", "second_work", "plain_work"} <= daemon.stacks("--user", "nobody").names
    answer = run(
        *AS_NOBODY,
        "/usr/bin/python3",
        "-c",
        ASK,
        daemon.socket,
        '{"ask": "history"}',
        encoding="latin-1",
    ).stdout
    assert "plain_work" in answer and "first_work" not in answer and "second_work" not in answer
    assert_one_line(daemon.ask("report", "--user", "root", as_nobody=True, status=1), "only root")
    assert_one_line(
        daemon.ask("report", daemon.history.directory, as_nobody=True, status=1),
        "Permission denied",
    )


def test_a_file_with_two_paths_shows_each_user_their_own(new_daemon, work):
    daemon = new_daemon().start()
    Path("secret").mkdir(0o700)
    os.link(shutil.copy(SPINNER, "secret"), "shared")
    daemon.start_job(work / "secret/spinner", 600)
    daemon.run_job(work / "shared", 0.2, job=7, as_nobody=True)
    daemon.await_end_of(7)
    modules = {row["module"] for row in daemon.table("functions", "--job", 7, as_nobody=True)}
    assert "shared" in modules and "spinner" not in modules


def test_a_part_in_one_users_folder_cannot_speak_for_another(new_daemon, work):
    Path("spool").mkdir()
    daemon = new_daemon(spool=work / "spool").start()
    daemon.run_job(SPINNER, 0.2, job=7)
    daemon.stop()
    truth = daemon.table("jobs", "--job", 7)
    (part,) = Path("spool/0/7").iterdir()
    folder = Path(f"spool/{NOBODY}/7")
    folder.mkdir(parents=True)
    shutil.copy(part, folder / part.name.replace("localhost", "other"))
    run("sqlite3", shutil.copy(part, folder), "PRAGMA user_version = 99")
    os.chown(folder.parent, NOBODY, NOBODY)
    assert daemon.table("jobs", "--job", 7) == truth != []


ASK = """import socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
connection.sendall(sys.argv[2].encode() + b"\\n")
sys.stdout.buffer.write(connection.makefile("rb").read())"""


def test_requests_are_bounded_in_size_time_and_number(new_daemon):
    daemon = new_daemon().start()

    def reply(connection):
        with connection:
            return json.loads(connection.makefile().readline())

    def ask(request):
        connection = daemon.connect()
        connection.sendall(request)
        return reply(connection)

    for request in (
        b"\xff\0\n",
        b"[]\n",
        b'{"ask": 1}\n',
        b"[" * 4000 + b"\n",
        b" " * 5000 + b'{"ask": "live"}\n',
    ):
        assert "send one line of JSON" in ask(request)["error"]
    assert ask(
        b'{"ask": "history", "job": {}, "since_ns": 1e999, "until_ns": 1, "uid": "0"}\n'
    ) == {"host": "localhost"}
    wait_for(lambda: len(daemon.processes) == 2)
    silent = [daemon.connect() for _ in range(4)]
    assert "too many requests" in reply(daemon.connect())["error"]
    assert daemon.ask("top", "--count", 1, as_nobody=True).stdout
    assert all("within 5 s" in reply(connection)["error"] for connection in silent)
    assert not run("ss", "-Hltun").stdout


def test_jobs_are_flagged_for_what_admins_look_for(new_daemon, work):
    node = StandInNode(work / "node")
    busy, idle = node.amdgpu(), node.amdgpu("0000:c2:00.0")
    busy.set({"answers/load_percent": 90})
    idle.set({"answers/load_percent": 0})
    daemon = new_daemon(prefix=node.prefix).start()
    cpu = min(os.sched_getaffinity(0))

    def holding(gpu):
        return [*node.prefix, HOLDER, Client(gpu).set(1, GIB).open, "await=end"]

    jobs = [
        daemon.start_job(*holding(busy), job="sleeps", env={"SLURM_GPUS_ON_NODE": 1}),
        daemon.start_job(*holding(idle), job="wastes", env={"SLURM_GPUS_ON_NODE": 2}),
    ]
    began = time.monotonic()
    daemon.run_job("taskset", "-c", cpu, SPINNER, 3.2, job="works")
    used_pct = 100 * 3.2 / (time.monotonic() - began)
    Path("end").touch()
    began = time.monotonic()
    daemon.run_job(*MPIRUN["mpich"], "-n", 2, WORKLOADS / "staircase-mpich", 0.6, job="uneven")
    saving_pct = 100 * 0.3 / (time.monotonic() - began)
    for job in jobs:
        finish(job)
    rows = {row["job"]: row for row in daemon.stop().table("jobs")}
    expected = {"sleeps": {"idle_cores"}, "wastes": {"idle_gpus", "idle_cores"}}
    expected |= {"works": set(), "uneven": set()}
    # Other tests run meanwhile, and may stretch a busy job by any amount.
    imbalance_pct = rows["uneven"]["imbalance_pct"] or 0
    assert saving_pct - 8 < imbalance_pct < 35
    expected["uneven"] |= {"imbalance"} if imbalance_pct >= 10 else set()
    assert abs(rows["works"]["cores_used_pct"] - used_pct) < 15
    for job in "works", "uneven":
        is_idle = rows[job]["cores_used_pct"] < 50 and lifetime(rows[job]) >= 3
        expected[job] |= {"idle_cores"} if is_idle else set()
    assert {job: set((row["flags"] or "").split()) for job, row in rows.items()} == expected
    assert [
        (rows[job]["gpus"], rows[job]["idle_gpus"]) for job in ("sleeps", "wastes", "works")
    ] == [(1, 0), (2, 2), (None, None)]
    assert rows["works"]["cores"] == 1


def test_memory_near_its_limit_is_flagged(out, memory_cgroup):
    group, limit = memory_cgroup
    (group / limit).write_text(str(128 * MIB))
    halves = f"{STEPS} map=58 fill rest=1800 & {STEPS} map=58 fill rest=1800; wait"
    recording = record(
        out, "sh", "-c", f"echo $$ >{group}/cgroup.procs; {halves}", env={"SLURM_JOB_ID": 7}
    )
    (row,) = recording.table("jobs")
    assert "memory_near_limit" in row["flags"] and row["memory_limit_bytes"] == 128 * MIB
    assert row["memory_used_pct"] == approx(94, abs=4)


def test_a_gpus_busy_time_is_split_among_windows_and_spans(new_daemon, work):
    node = StandInNode(work / "node")
    client = Client(node.amdgpu()).set(0, GIB)
    daemon = new_daemon(prefix=node.prefix, window="500ms").start()
    job = daemon.start_job(*node.prefix, HOLDER, client.open, "await=end", job=7)

    def busy(*selection):
        return [row["busy_s"] for row in daemon.table("device_shares", "--job", 7, *selection)]

    for seconds in 0, 1.5, 4:
        between = time.time()
        client.set(seconds, GIB)
        wait_for(lambda: busy() == [seconds] or time.sleep(0.2))  # noqa: B023
    assert (busy("--until", iso(between)), busy("--since", iso(between))) == ([1.5], [2.5])
    assert daemon.table("devices", "--job", 7)[0]["readings"] > 0
    job.kill()
