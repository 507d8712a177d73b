"""What the daemon costs on a cgroup of its own, and how large and quick its history is."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from attached import timed_lammps
from footprint import PROC, CollectorFootprint, bpf_objects, children, resident_bytes
from parts import MIB, MPIRUN, ROUNDS, Figure
from runs import Bench, BenchError, Words

SETTLING_S = 15
COST_S = 60
EXECUTABLES = 20_000
ROTATIONS = 1000
# Two sweeps, after which nothing of a finished program is kept.
FORGETTING_S = 25
HOURS = 30 * 24


@dataclass(frozen=True)
class Daemon:
    pid: int
    inside: Words  # runs a command in its cgroup


@contextlib.contextmanager
def running_daemon(bench: Bench, settings: str) -> Iterator[Daemon]:
    mounts = [line.split() for line in (PROC / "self/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        raise BenchError("this machine has no cgroups of version 2")
    own = (PROC / "self/cgroup").read_text().split("0::")[1].strip()
    cgroup = Path(roots[0] + own) / f"rankflame-bench-{os.getpid()}"
    cgroup.mkdir()
    (bench.work / "conf").write_text(f"socket = {bench.work}/socket\n{settings}\n")
    line = ["daemon", "--config", "conf", "--cgroup", cgroup, "-o", bench.profile]
    process = bench.start([bench.build / "rankflame", *line], "daemon")
    try:
        while process.poll() is None and not (bench.work / "daemon.err").read_text():
            time.sleep(0.1)
        yield Daemon(process.pid, ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"])
    finally:
        process.terminate()
        bench.finish(process, "daemon")
        cgroup.rmdir()


def family(pid: int) -> list[int]:
    return [pid, *(each for child in children(pid) for each in family(child))]


def cpu_seconds(pids: list[int]) -> float:
    """Exact, unlike /proc/PID/stat, which has the children that were waited for."""
    seconds = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            ticks = (PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()[13:15]
            seconds += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            seconds += time.clock_gettime(~pid << 3 | 2)
    return seconds


def memory_mib(pids: list[int]) -> float:
    """Pages that they share count once."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += resident_bytes(pid, "Pss:") + sum(bpf_objects(pid).values())
    return total / MIB


def share_of_cpu(bench: Bench, pid: int) -> float:
    """In percent of all CPUs, over a stretch that holds one window's end."""
    footprint = CollectorFootprint(bench)

    def used_s() -> float:
        footprint.watch(pid)
        return cpu_seconds(family(pid)) + footprint.bpf_ns / 1e9

    time.sleep(SETTLING_S)
    before_s = used_s()
    time.sleep(COST_S)
    return 100 * (used_s() - before_s) / COST_S / len(os.sched_getaffinity(0))


def daemon_cost(bench: Bench) -> Iterator[Figure]:
    job = [*MPIRUN[:-1], len(os.sched_getaffinity(0)), *timed_lammps(bench, 600)[len(MPIRUN) :]]
    bench.output("rm", "-rf", bench.profile)
    with running_daemon(bench, f"window = {COST_S}s") as daemon:
        lammps = bench.start([*daemon.inside, *job], "job")
        try:
            ours = share_of_cpu(bench, daemon.pid), memory_mib(family(daemon.pid))
            sampling = ["-e", "cpu-clock", "-F", 19, "--call-graph", "dwarf", "--no-bpf-event"]
            ranks = ",".join(map(str, children(lammps.pid)))
            perf = bench.start(
                ["perf", "record", *sampling, "-o", bench.perf_data, "-p", ranks], "perf"
            )
            theirs = share_of_cpu(bench, perf.pid), memory_mib([perf.pid])
            perf.terminate()
            perf.wait()
        finally:
            lammps.terminate()
            lammps.wait()
            time.sleep(2)
    yield Figure("Daemon: CPU, with BPF", "%", ours[0], theirs[0], at_most=0.1)
    yield Figure("Daemon: memory, with BPF", "MiB", ours[1], theirs[1], at_most=100)


def daemon_decay(bench: Bench) -> Iterator[Figure]:
    levels = []
    bench.output("rm", "-rf", bench.profile)
    with running_daemon(bench, "window = 100ms\nthin_after = 5s") as daemon:
        for half in range(2):
            began = time.monotonic()
            step = f"cp /bin/true {half}-$i; ./{half}-$i; rm {half}-$i"
            bench.output(
                *daemon.inside, "sh", "-c", f"for i in $(seq {EXECUTABLES // 2}); do {step}; done"
            )
            time.sleep(max(FORGETTING_S, ROTATIONS / 20 - (time.monotonic() - began)))
            lasting = [pid for pid in family(daemon.pid) if pid == daemon.pid or bpf_objects(pid)]
            descriptors = sum(len(os.listdir(PROC / f"{pid}/fd")) for pid in lasting)
            levels.append((memory_mib(lasting), descriptors))
    yield Figure("Daemon: memory, end to half-way", "×", levels[1][0] / levels[0][0], at_most=1.05)
    yield Figure("Daemon: descriptors, likewise", "×", levels[1][1] / levels[0][1], at_most=1.05)


def fill_month(data: Path) -> None:
    """The other hours are links to the one, under labels of other jobs."""
    (hour,) = data.glob("*-thinned.db")
    host = hour.name.rsplit(".", 2)[0]
    for age in range(1, HOURS):
        start_s = int(time.time()) - 3600 * age
        path = (
            data / f"{host}.{time.strftime('%Y%m%dT%H%M%S', time.gmtime(start_s))}000Z-thinned.db"
        )
        path.hardlink_to(hour)
        start_ns, end_ns = start_s * 10**9, (start_s + 3600) * 10**9
        Path(f"{path}.label").write_text(f"{start_ns} {end_ns}\n0 {end_ns} {1 + age}\n")


def history(bench: Bench) -> Iterator[Figure]:
    source = bench.work / "source"
    record = [bench.build / "rankflame", "record", "-F", 4999, "--no-memory", "-o", source, "--"]
    bench.output(*record, *timed_lammps(bench, 20))
    bench.output("rm", "-rf", bench.profile)
    sizes = bench.output(bench.build / "bench/busy_hour", *source.glob("data/*.db"), bench.profile)
    whole_bytes, thinned_bytes, thinning_s = map(float, sizes.split())
    yield Figure(
        "History: a day of 128 cores",
        "MB; unthinned",
        24 * thinned_bytes / 1e6,
        24 * whole_bytes / 1e6,
        at_most=500,
    )
    yield Figure("History: thinning an hour of it", "s", thinning_s)
    fill_month(bench.profile / "data")
    seconds = []
    with running_daemon(bench, "max_disk = 1T\nmax_age = 40d"):
        for _ in range(ROUNDS):
            began = time.monotonic()
            report = bench.output(
                bench.build / "rankflame", "report", "--config", "conf", "--job", 1
            )
            seconds.append(time.monotonic() - began)
    if "128 ranks" not in report:
        raise BenchError(f"the job is not whole:\n{report}")
    yield Figure("History: a job out of 30 days", "s", median(seconds), at_most=1)
