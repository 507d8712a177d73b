"""What `make bench` measures. docs/performance.md explains each figure."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from footprint import CollectorFootprint, Footprint
from runs import Bench, BenchError, Run, Words

MIB = 1 << 20
MPIRUN = ["mpirun.openmpi", "--oversubscribe", "-n", 2]
MELT_INPUT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
LONG_RUN_S = 60
FLOOD_S = 10
STOLEN_S = 3
ROUNDS = 5
LAUNCH_ROUNDS = 15


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    ours: float
    perf: float | None = None
    at_most: float | None = None
    at_least: float | None = None


def lammps(bench: Bench, run: str) -> Words:
    text = MELT_INPUT.read_text().replace("0 10 0 10 0 10", "0 20 0 20 0 20")
    (bench.work / "in.lj").write_text(re.sub(r"^run.*", run, text, flags=re.M))
    return [*MPIRUN, "lmp", "-in", "in.lj", "-log", "none"]


def hpcc(bench: Bench) -> Words:
    lines = HPCC_INPUT.read_text().splitlines()
    lines[5], lines[10] = "1500 Ns", "1 Ps"
    (bench.work / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    return [*MPIRUN, "hpcc"]


def table(bench: Bench, name: str) -> list[dict[str, float]]:
    report = [bench.build / "rankflame", "report", "--format", "json", "--table", name]
    rows: list[dict[str, float]] = json.loads(bench.output(*report, bench.profile))
    return rows


def our_complete_share(bench: Bench) -> float:
    export = [bench.build / "rankflame", "export", "--format", "folded", bench.profile]
    weights = [(line, int(line.rpartition(" ")[2])) for line in bench.output(*export).splitlines()]
    cut = sum(weight for line, weight in weights if line.startswith("[truncated]"))
    return 100 - 100 * cut / sum(weight for _, weight in weights)


def perf_complete_share(bench: Bench) -> float:
    text = bench.output("perf", "script", "--no-inline", "-F", "ip,sym", "-i", bench.perf_data)
    stacks = [stack for stack in text.split("\n\n") if stack.strip()]
    entry = re.compile(r"__libc_start|start_thread|_dl_start|\bclone3?\b")
    return 100 * sum(bool(entry.search(stack)) for stack in stacks) / len(stacks)


def stacks(bench: Bench) -> Iterator[Figure]:
    for name, job in ("LAMMPS", lammps(bench, "run 400")), ("hpcc", hpcc(bench)):
        bench.under_rankflame(job)
        bench.under_perf(job)
        shares = our_complete_share(bench), perf_complete_share(bench)
        yield Figure(f"Complete stacks, {name}", "%", *shares, at_least=99.5)


def long_run(bench: Bench) -> Iterator[Figure]:
    job = lammps(bench, f"timer timeout {LONG_RUN_S} every 20\nrun 100000000")
    ours, perf = CollectorFootprint(bench), Footprint()
    our_run, perf_run = bench.under_rankflame(job, ours.watch), bench.under_perf(job, perf.watch)
    if not ours.bpf_samples:
        raise BenchError(f"{bench.bpftool} could not read the sampler's cost")
    yield Figure("Time in BPF, a sample", "µs", ours.bpf_ns / ours.bpf_samples / 1e3, at_most=8)

    store_mib = sum(path.stat().st_size for path in bench.profile.glob("data/*")) / MIB
    perf_mib = bench.perf_data.stat().st_size / MIB
    yield Figure(f"Store, {LONG_RUN_S} s", "MiB", store_mib, perf_mib, at_most=perf_mib / 100)
    memory_mib = ours.memory_bytes / MIB, perf.memory_bytes / MIB
    yield Figure("Collector's memory, with BPF maps", "MiB", *memory_mib, at_most=100)
    yield Figure("Workers' memory", "MiB", ours.worker_bytes / MIB)
    cores = 100 * ours.cpu_s / our_run.job_s, 100 * perf.cpu_s / perf_run.job_s
    yield Figure("Profiler's CPU time", "% of a core", *cores)


def in_turn(rounds: int, job: Words, *ways: Callable[[Words], Run]) -> list[list[Run]]:
    """Each way's runs. They alternate, so that a drift of the machine is shared."""
    runs: list[list[Run]] = [[] for _ in ways]
    for _ in range(rounds):
        for way, its_runs in zip(ways, runs, strict=True):
            its_runs.append(way(job))
    return runs


def waits(bench: Bench) -> Iterator[Figure]:
    runs = in_turn(ROUNDS, lammps(bench, "run 400"), bench.under_rankflame, bench.under_perf)
    ours, perf = (median(run.before_s for run in each) for each in runs)
    yield Figure("Wait before the job", "s", ours, perf, at_most=0.5)
    ours, perf = (median(run.after_s for run in each) for each in runs)
    yield Figure("Wait after the job", "s", ours, perf, at_most=1)


def stolen(bench: Bench) -> Iterator[Figure]:
    job = [bench.build / "bench/stolen", STOLEN_S]
    runs = in_turn(ROUNDS, job, bench.bare, bench.under_rankflame, bench.under_perf)
    bare, ours, perf = (median(float(run.output) for run in each) for each in runs)
    yield Figure("Time taken from a spinning loop", "%", (ours - bare) / 1e4, (perf - bare) / 1e4)


def flood(bench: Bench) -> Iterator[Figure]:
    bench.output("rm", "-rf", bench.profile)
    program = bench.build / "bench/flood"
    result = json.loads(bench.output(program, "liblammps.so.0", bench.profile, FLOOD_S))
    stored = sum(row["samples"] for row in table(bench, "ranks"))
    yield Figure("256 cores: samples lost", "", result["generated"] - stored, at_most=0)
    cores = (result["collector_cpu_s"] + result["worker_cpu_s"]) / FLOOD_S
    yield Figure("256 cores: collector and workers", "cores", cores, at_most=0.5)


def launch(bench: Bench) -> Iterator[Figure]:
    job = ["clpeak", "--kernel-latency"]
    bench.bare(job)  # fills the driver's cache of compiled kernels
    runs = in_turn(LAUNCH_ROUNDS, job, bench.bare, bench.under_perf, bench.under_rankflame)
    launches = sum(row["calls"] for row in table(bench, "kernels"))
    bare, perf, ours = (1e6 * median(run.job_s for run in each) / launches for each in runs)
    yield Figure("Added to an OpenCL launch", "µs", ours - bare, perf - bare, at_most=10)
