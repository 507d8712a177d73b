"""Run rankflame as a user does, and read what it recorded."""

import contextlib
import json
import math
import os
import re
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("RANKFLAME_BUILD", "build")
RANKFLAME = BUILD / "rankflame"
WORKLOADS = BUILD / "tests" / "workloads"
SPINNER = WORKLOADS / "spinner"

RATE = 1999
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
UNDER_SUDO_FROM_NOBODY = {"SUDO_UID": NOBODY, "SUDO_GID": NOBODY, "SUDO_USER": "nobody"}
MPIRUN = {
    "openmpi": ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["mpirun.mpich"],
}

# Nothing is inherited: sudo's variables would change the job's user, and a batch system's its rank.
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/nonexistent",  # Open MPI 5 wants one named
    "LC_ALL": "C.UTF-8",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "UCX_TLS": "self,sm",
}

_started = []


def start(*command, env=None, **options):
    """Starts a command in a session of its own, which ends with the test. env adds variables."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(
        [str(word) for word in command],
        env=ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()},
        start_new_session=True,
        **(pipes | {"encoding": "utf-8"} | options),
    )
    _started.append(process)
    return process


def finish(process, status=0, stdin_text=None):
    """Waits for a process, and checks its exit status unless that is None."""
    stdout, stderr = process.communicate(stdin_text)
    if status is not None:
        assert process.returncode == status, f"{process.args}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*command, status=0, **options):
    return finish(start(*command, **options), status)


def rankflame(*arguments, **options):
    return run(RANKFLAME, *arguments, **options)


def end_started_processes():
    """Kills what a failed test left running."""
    while _started:
        process = _started.pop()
        if process.poll() is None:
            for pid in [*descendants(process.pid), process.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()


def children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(path.parent.name))
    return found


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def process_status(pid):
    """The fields of /proc/PID/status; none once the process is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    return process_status(pid).get("State", "Z")[0] not in "ZX"


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for(condition):
    """Returns the first true result of condition(). The test's time limit ends a vain wait."""
    while not (result := condition()):
        time.sleep(0.02)
    return result


def wait_for_descendants(pid, name):
    return wait_for(lambda: [p for p in descendants(pid) if process_status(p).get("Name") == name])


class Stacks:
    """Folded stacks, as a list of (frames, seconds)."""

    def __init__(self, entries):
        self.entries = list(entries)

    @classmethod
    def parse(cls, folded):
        lines = (line.rpartition(" ") for line in folded.split("\n") if line)
        return cls((tuple(path.split(";")), int(weight) / 1e6) for path, _, weight in lines)

    def __repr__(self):
        heaviest = sorted(self.entries, key=lambda entry: -entry[1])[:12]
        return "".join(f"\n{time:.4f} {';'.join(frames)[-400:]}" for frames, time in heaviest)

    @property
    def seconds(self):
        return sum(seconds for _, seconds in self.entries)

    @property
    def names(self):
        return {name for frames, _ in self.entries for name in frames}

    def where(self, condition):
        return Stacks(entry for entry in self.entries if condition(entry[0]))

    def through(self, *path):
        """The stacks that hold these frames, one directly after the other."""
        return self.where(
            lambda frames: any(frames[i : i + len(path)] == path for i in range(len(frames)))
        )

    def matching(self, pattern):
        """The stacks with a frame in which this regular expression is found."""
        return self.where(lambda frames: any(re.search(pattern, name) for name in frames))

    def truncated(self):
        return self.through("[truncated]")

    def complete(self):
        return self.where(lambda frames: "[truncated]" not in frames)


class Recording:
    """A directory that `rankflame record` wrote. result is how that command ended."""

    def __init__(self, directory, result=None):
        self.directory = Path(directory)
        self.result = result

    def summary(self, *selection):
        return rankflame("report", *selection, self.directory).stdout

    def table(self, name, *selection):
        arguments = ["report", "--table", name, "--format", "json", *selection]
        return json.loads(rankflame(*arguments, self.directory).stdout)

    def ranks(self, *selection):
        """The rows of table `ranks` that have a rank, in order."""
        rows = [row for row in self.table("ranks", *selection) if row["rank"] is not None]
        return sorted(rows, key=lambda row: (row["world"] or "", row["rank"]))

    def export(self, file_format, *options):
        return rankflame("export", "--format", file_format, *options, self.directory).stdout

    def stacks(self, *options):
        return Stacks.parse(self.export("folded", *options))

    @property
    def store(self):
        (path,) = self.directory.glob("data/*.db")
        return path

    def sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            return db.execute(query, parameters).fetchall()


def record_command(directory, *command, rate=RATE, options=(), program=RANKFLAME):
    return [program, "record", "-o", directory, "-F", rate, *options, "--", *command]


def record(directory, *command, rate=RATE, options=(), prefix=(), **run_options):
    """Records a command. prefix is a command that runs rankflame, such as unshare."""
    line = record_command(directory, *command, rate=rate, options=options)
    return Recording(directory, run(*prefix, *line, **run_options))


def start_recording(directory, *command, rate=RATE, options=(), **start_options):
    return start(*record_command(directory, *command, rate=rate, options=options), **start_options)


def assert_one_line(result, *patterns):
    """All that was said is one line on standard error, in which each pattern is found."""
    assert result.stdout == ""
    assert re.fullmatch(r"rankflame: [^\n]+\n", result.stderr), result.stderr
    for pattern in patterns:
        assert re.search(str(pattern), result.stderr), (pattern, result.stderr)


def tolerance(seconds, rate=RATE):
    """How far the sampled time may be from the true one.

    Five standard deviations of a Poisson count, which bounds that of a periodic timer on a shared
    CPU, plus 10% for a virtual machine's late timers and stolen time.
    """
    return 5 * math.sqrt(seconds / rate) + 0.1 * seconds


def assert_seconds(stacks, expected, rate=RATE):
    assert abs(stacks.seconds - expected) <= tolerance(expected, rate), stacks


def assert_spinner(stacks, path, expected, rate=RATE):
    """The last function of path has the expected time, on whole stacks, under these callers."""
    spinner = stacks.through(path[-1])
    assert abs(spinner.seconds - expected) <= tolerance(expected, rate), (path, spinner, stacks)
    whole = spinner.complete()
    assert whole.seconds >= 0.97 * spinner.seconds, spinner.truncated()
    assert whole.through(*path).entries == whole.entries, whole
