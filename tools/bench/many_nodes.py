"""The summary of 100,000 generated ranks on 1,000 nodes, and of a tenth of them."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from attached import timed_lammps
from parts import MIB, Figure
from runs import Bench, BenchError

NODES = 1000
RANKS_PER_NODE = 100
CORES = 2
VERDICT = "Rank 442 (n0004)"
# Ten times the ranks may cost this much more than ten times as much, for noise and sorting.
LINEAR_SLACK = 1.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_s: float
    mib: float
    output: str


def cost_of(bench: Bench, *arguments: object) -> Cost:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:CORES]))
    began = time.monotonic()
    process = bench.start(["taskset", "-c", cores, bench.build / "rankflame", *arguments], "read")
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(seconds, cpu_s, usage.ru_maxrss * 1024 / MIB, bench.finish(process, "read"))


def summary_of_generated(bench: Bench, model: Path, nodes: int) -> Cost:
    bench.output("rm", "-rf", bench.profile)
    bench.output(bench.build / "bench/many_ranks", model, bench.profile, nodes)
    os.sync()
    cost = cost_of(bench, "report", bench.profile)
    said = " ".join(cost.output.split())
    if f"{nodes * RANKS_PER_NODE:,} ranks on {nodes:,} nodes" not in said or VERDICT not in said:
        raise BenchError(f"the run is not whole, or its slow rank was missed:\n{cost.output}")
    return cost


def megabytes(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.glob("data/*")) / 1e6


def many_nodes(bench: Bench) -> Iterator[Figure]:
    source, merged = bench.work / "model", bench.work / "merged"
    # Two ranks at this rate see as many different stacks as a hundred do at the usual one.
    record = [bench.build / "rankflame", "record", "-F", 9999, "-o", source, "--"]
    bench.output(*record, *timed_lammps(bench, 10))
    (model,) = source.glob("data/*.db")
    tenth = summary_of_generated(bench, model, NODES // 10)
    whole = summary_of_generated(bench, model, NODES)
    yield Figure("100,000 ranks: summary", "s", whole.seconds, at_most=10)
    yield Figure("100,000 ranks: its CPU time", "s", whole.cpu_s)
    yield Figure("100,000 ranks: its memory", "MiB", whole.mib, at_most=1024)
    most = 10 * LINEAR_SLACK
    yield Figure("100,000 / 10,000 ranks: time", "×", whole.seconds / tenth.seconds, at_most=most)
    yield Figure("100,000 / 10,000 ranks: memory", "×", whole.mib / tenth.mib, at_most=most)
    merging = cost_of(bench, "merge", "-o", merged, bench.profile)
    yield Figure("100,000 ranks: merge", "s", merging.seconds)
    yield Figure("100,000 ranks: merged", "MB; before", megabytes(merged), megabytes(bench.profile))
    again = cost_of(bench, "report", merged)
    if again.output != whole.output:
        raise BenchError(f"the merged run reads differently:\n{again.output}")
    yield Figure("100,000 ranks: summary, merged", "s; before", again.seconds, whole.seconds)
    bench.output("rm", "-rf", bench.profile, merged)
