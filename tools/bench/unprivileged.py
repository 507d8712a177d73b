"""The two ways without BPF, as nobody: how whole their stacks are, and what they cost."""

import resource
import shutil
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from parts import ROUNDS, STOLEN_S, Figure, lammps, our_complete_share
from runs import Bench, BenchError, Words

FREQUENCY_HZ = 99
COST_RUN_S = 30
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# A launcher listens on every address.
ON_LOOPBACK = [
    *["unshare", "--net", "--uts", "sh", "-c"],
    *['hostname localhost && ip link set lo up && exec "$@"', "sh"],
]
WAYS = ["perf", "timer"]


def public_copy(bench: Bench) -> Bench:
    """One whose files another user may reach."""
    work = bench.work / "public"
    work.mkdir(exist_ok=True)
    bench.work.chmod(0o711)
    work.chmod(0o777)
    for file in bench.build / "rankflame", bench.build / "bench/stolen", *bench.build.glob("*.so"):
        shutil.copy(file, work)
    return replace(bench, build=work, work=work)


def wrapper(bench: Bench, way: str | None) -> Words:
    """None runs the job bare."""
    shutil.rmtree(bench.profile, ignore_errors=True)
    record = [bench.build / "rankflame", "record", "--sampler", way, "-F", FREQUENCY_HZ]
    return [*ON_LOOPBACK, *AS_NOBODY, *([*record, "-o", bench.profile, "--"] if way else [])]


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def unprivileged(bench: Bench) -> Iterator[Figure]:
    bench = public_copy(bench)
    stolen: dict[str | None, list[float]] = {way: [] for way in (None, *WAYS)}
    for _ in range(ROUNDS):
        for each, shares in stolen.items():
            run = bench.run(wrapper(bench, each), [bench.build / "stolen", STOLEN_S])
            shares.append(float(run.output) / 1e4)

    job = lammps(bench, f"timer timeout {COST_RUN_S} every 20\nrun 100000000")
    for way in WAYS:
        before_s = children_cpu_s()
        bench.run(wrapper(bench, way), ["bash", "-c", '"$@" && times >times', "bash", *job])
        all_s = children_cpu_s() - before_s
        times = (word[:-1].split("m") for word in (bench.work / "times").read_text().split())
        job_s = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)
        yield Figure(f"{way}: complete, LAMMPS", "%", our_complete_share(bench), at_least=99)
        taken = median(stolen[way]) - median(stolen[None])
        yield Figure(f"{way}: taken from the job, 99 Hz", "%", taken, at_most=1)
        yield Figure(f"{way}: profiler's CPU, {COST_RUN_S} s", "% of job's", 100 * (all_s / job_s - 1))


def unprivileged_intel(bench: Bench) -> Iterator[Figure]:
    source, bench = bench.build / "intel-mpi", public_copy(bench)
    home = bench.work / "intel-mpi"
    if not source.exists():
        raise BenchError(f"{source} not found: run tools/setup bench")
    shutil.copytree(source, home, symlinks=True, dirs_exist_ok=True)
    job = ["env", "I_MPI_FABRICS=shm", f"I_MPI_ROOT={home}", home / "bin/mpiexec", "-n", 2]
    job += [home / "bin/IMB-MPI1", "-msglog", "10:20", "-iter", "100000,1000", "-time", 1]
    for way in WAYS:
        bench.run(wrapper(bench, way), [*job, "Allreduce"])
        yield Figure(f"{way}: complete, Intel MPI", "%", our_complete_share(bench), at_least=97)
