"""The two ways without BPF, as nobody: how whole their stacks are, and what they cost."""

import resource
import shutil
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from parts import ROUNDS, STOLEN_S, Figure, lammps, our_complete_share
from runs import Bench, BenchError, Words

FREQUENCY_HZ = 99
COST_RUNS_S = (5, 45)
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


def cpu_s(bench: Bench, way: str, seconds: int) -> tuple[float, float]:
    """The job's and the profiler's, when LAMMPS runs for so long."""
    job = lammps(bench, f"timer timeout {seconds} every 20\nrun 100000000")
    before_s = children_cpu_s()
    bench.run(wrapper(bench, way), ["bash", "-c", '"$@" && times >times', "bash", *job])
    times = (word[:-1].split("m") for word in (bench.work / "times").read_text().split())
    job_s = sum(60 * int(minutes) + float(rest) for minutes, rest in times)
    return job_s, children_cpu_s() - before_s - job_s


def unprivileged(bench: Bench) -> Iterator[Figure]:
    bench = public_copy(bench)
    stolen: dict[str | None, list[float]] = {way: [] for way in (None, *WAYS)}
    for _ in range(ROUNDS):
        for each, shares in stolen.items():
            run = bench.run(wrapper(bench, each), [bench.build / "stolen", STOLEN_S])
            shares.append(float(run.output) / 1e4)

    for way in WAYS:
        (short_job_s, short_s), (long_job_s, long_s) = (cpu_s(bench, way, s) for s in COST_RUNS_S)
        yield Figure(f"{way}: complete, LAMMPS", "%", our_complete_share(bench), at_least=99)
        taken = median(stolen[way]) - median(stolen[None])
        # The difference leaves out what is done once, such as reading the job's files.
        beside = 100 * (long_s - short_s) / (long_job_s - short_job_s)
        yield Figure(f"{way}: taken from the job", "%", taken)
        yield Figure(f"{way}: profiler's CPU", "% of job's", beside)
        yield Figure(f"{way}: both, at {FREQUENCY_HZ} Hz", "%", taken + beside, at_most=1)
        yield Figure(f"{way}: profiler's CPU, once", "s", short_s - short_job_s * beside / 100)


def unprivileged_intel(bench: Bench) -> Iterator[Figure]:
    source, bench = bench.build / "intel-mpi", public_copy(bench)
    home = bench.work / "intel-mpi"
    if not source.exists():
        raise BenchError(f"{source} not found: run tools/setup bench")
    shutil.copytree(source, home, symlinks=True, dirs_exist_ok=True)
    job = ["env", "I_MPI_FABRICS=shm", f"I_MPI_ROOT={home}", home / "bin/mpiexec", "-n", 2]
    job += [home / "bin/IMB-MPI1", "-msglog", "10:20", "-iter", "100000,1000", "-time", 1]
    for way in WAYS:
        # Without barriers, so that the ranks wait in the call whose frames are large.
        bench.run(wrapper(bench, way), [*job, "-sync", 0, "Allreduce"])
        yield Figure(f"{way}: complete, Intel MPI", "%", our_complete_share(bench), at_least=97)
