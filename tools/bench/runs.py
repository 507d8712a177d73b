"""Run one job bare, under rankflame or under perf, and time the job apart from its wrapper."""

import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

FREQUENCY_HZ = 199
WATCH_INTERVAL_S = 0.25
# Nothing is inherited: sudo's variables would give the two profilers' jobs different users.
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
}
STAMPED = 'date +%s.%N >began; "$@" || exit; date +%s.%N >ended'

Words = Sequence[object]


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Run:
    before_s: float
    job_s: float
    after_s: float
    output: str


@dataclass(frozen=True)
class Bench:
    build: Path
    work: Path
    bpftool: str

    @property
    def profile(self) -> Path:
        return self.work / "profile"

    @property
    def perf_data(self) -> Path:
        return self.work / "perf.data"

    def start(self, command: Words, name: str) -> "subprocess.Popen[bytes]":
        with (
            open(self.work / f"{name}.out", "w") as output,
            open(self.work / f"{name}.err", "w") as errors,
        ):
            return subprocess.Popen(
                [str(word) for word in command],
                cwd=self.work,
                env=ENVIRONMENT | {"HOME": str(self.work)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )

    def finish(self, process: "subprocess.Popen[bytes]", name: str) -> str:
        if process.wait():
            errors = (self.work / f"{name}.err").read_text(errors="replace")
            raise BenchError(f"{process.args!r} ended with {process.returncode}:\n{errors}")
        return (self.work / f"{name}.out").read_text(errors="replace")

    def output(self, *command: object) -> str:
        return self.finish(self.start(command, "tool"), "tool")

    def run(self, wrapper: Words, job: Words, watch: Callable[[int], None] | None = None) -> Run:
        """watch is given the wrapper's pid several times a second."""
        started = time.time()
        process = self.start([*wrapper, "sh", "-c", STAMPED, "sh", *job], "job")
        while watch and process.poll() is None:
            watch(process.pid)
            time.sleep(WATCH_INTERVAL_S)
        output = self.finish(process, "job")
        finished = time.time()
        began, ended = (float((self.work / name).read_text()) for name in ("began", "ended"))
        return Run(began - started, ended - began, finished - ended, output)

    def bare(self, job: Words) -> Run:
        return self.run([], job)

    def under_rankflame(self, job: Words, watch: Callable[[int], None] | None = None) -> Run:
        self.output("rm", "-rf", self.profile)
        record = [self.build / "rankflame", "record", "-F", FREQUENCY_HZ, "-o", self.profile]
        return self.run([*record, "--"], job, watch)

    def under_perf(self, job: Words, watch: Callable[[int], None] | None = None) -> Run:
        self.perf_data.unlink(missing_ok=True)
        # Without these two, perf's exit takes a second or more.
        quick = ["--no-bpf-event", "--no-buildid-cache"]
        sampling = ["-e", "cpu-clock", "-F", FREQUENCY_HZ, "--call-graph", "dwarf"]
        return self.run(["perf", "record", *quick, *sampling, "-o", self.perf_data], job, watch)
