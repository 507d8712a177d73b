"""A daemon on a cgroup of the test's own, and jobs inside that cgroup."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import time
from datetime import UTC, datetime
from glob import glob
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    RANKFLAME,
    Recording,
    Stacks,
    descendants,
    finish,
    run,
    start,
    wait_for,
)

RATE = 499


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def lifetime(job):
    return (
        datetime.fromisoformat(job["end"]) - datetime.fromisoformat(job["start"])
    ).total_seconds()


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        pytest.skip("this machine has no cgroups of version 2")
    return Path(roots[0] + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


def sql(store, query):
    with contextlib.closing(sqlite3.connect(f"file:{store}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


class Daemon:
    """prefix is a command that runs it, such as unshare. Settings of None are left out."""

    def __init__(self, path, build, prefix=(), **settings):
        path.chmod(0o1777)
        self.path, self.prefix = path, prefix
        self.program, self.workloads = build / RANKFLAME.name, build / "workloads"
        self.cgroup = own_cgroup() / f"rankflame-test-{os.getpid()}-{path.name}"
        self.config, self.socket = path / "rankflame.conf", path / "socket"
        self.settings = {"directory": path / "history", "socket": self.socket}
        self.settings |= {"cgroup": self.cgroup, "frequency": RATE}
        self.configure(**settings)
        self.history = Recording(self.settings["directory"])
        self.process = None
        try:
            self.cgroup.mkdir()
        except OSError as error:
            pytest.skip(f"no cgroup can be made here: {error}")

    def configure(self, **settings):
        self.settings |= settings
        lines = (f"{key} = {value}\n" for key, value in self.settings.items() if value is not None)
        self.config.write_text("".join(lines))

    @property
    def log(self):
        return (self.path / "log").read_text()

    def await_log(self, text, count=1):
        wait_for(lambda: self.log.count(text) >= count or self.process.poll() is not None)
        assert self.log.count(text) >= count, self.log

    def start(self):
        with open(self.path / "log", "w") as log:
            line = [*self.prefix, RANKFLAME, "daemon", "--config", self.config]
            self.process = start(*line, stderr=log)
        self.await_log("recording cgroup")
        return self

    def stop(self):
        self.process.terminate()
        assert finish(self.process, None).returncode == 0, self.log
        return self.history

    def reload(self, **settings):
        """Returns what it said."""
        before = self.log
        self.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        self.await_log("settings", before.count("settings") + 1)
        return self.log.removeprefix(before)

    def remove(self):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        while pids := (self.cgroup / "cgroup.procs").read_text().split():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        wait_for(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
        self.cgroup.rmdir()

    def start_job(self, *command, job=None, as_nobody=False, env=None, **options):
        enter = ["sh", "-c", f'echo $$ >{self.cgroup}/cgroup.procs; exec "$@"', "sh"]
        variables = ({"SLURM_JOB_ID": job} if job else {}) | (env or {})
        return start(*enter, *(AS_NOBODY if as_nobody else []), *command, env=variables, **options)

    def run_job(self, *command, status=0, **options):
        return finish(self.start_job(*command, **options), status)

    def ask(self, *arguments, as_nobody=False, env=None, **options):
        variables = {"RANKFLAME_CONFIG": self.config} | (env or {})
        return run(
            *(AS_NOBODY if as_nobody else []), self.program, *arguments, env=variables, **options
        )

    def table(self, name, *selection, **options):
        result = self.ask(
            "report", "--table", name, "--format", "json", *selection, status=None, **options
        )
        return json.loads(result.stdout or "[]")

    def stacks(self, *selection, **options):
        return Stacks.parse(self.ask("export", "--format", "folded", *selection, **options).stdout)

    def await_end_of(self, job, **options):
        """Until all of it can be read."""
        return wait_for(
            lambda: (
                [row for row in self.table("jobs", "--job", job, **options) if row["end"]]
                or time.sleep(0.2)
            )
        )[0]

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.socket))
        return connection

    def stores(self, kind="*"):
        return sorted(self.history.directory.glob(f"data/*Z-{kind}.db"))

    @property
    def processes(self):
        return [self.process.pid, *descendants(self.process.pid)]

    def holds_files_of(self, mount):
        """Open or mapped, in any of its processes."""
        for pid in self.processes:
            for path in *glob(f"/proc/{pid}/fd/*"), *glob(f"/proc/{pid}/map_files/*"):
                with contextlib.suppress(OSError):
                    if os.stat(path).st_dev == mount.stat().st_dev:
                        return True
        return False
