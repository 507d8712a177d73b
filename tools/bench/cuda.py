"""CUDA when launched, on the stand-ins: the agent's part of a launch, without the real CUPTI's."""

import contextlib
import sqlite3
from collections.abc import Iterator
from statistics import median

from parts import ROUNDS, Figure, in_turn, table
from runs import Bench, BenchError

TIMED_LAUNCHES = 200_000
MANY_LAUNCHES = 1_000_000
KERNEL_NS = 2000


def lost_events(bench: Bench) -> float:
    (store,) = bench.profile.glob("data/*.db")
    with contextlib.closing(sqlite3.connect(store)) as database:
        query = "SELECT total(count) FROM losses WHERE cause LIKE 'gpu%'"
        return float(database.execute(query).fetchone()[0])


def cuda(bench: Bench) -> Iterator[Figure]:
    steps = bench.build / "tests/workloads/cuda/steps"
    if not steps.exists():
        raise BenchError(f"{steps} needs nvcc: run tools/setup bench")

    job = [steps, "long=300", "wait", f"time={TIMED_LAUNCHES}", "wait"]
    runs = in_turn(ROUNDS, job, bench.bare, bench.under_rankflame)
    bare_ns, ours_ns = (median(float(run.output.split()[0]) for run in each) for each in runs)
    yield Figure("Added to a CUDA launch", "µs", (ours_ns - bare_ns) / 1e3, at_most=5)

    fifth = MANY_LAUNCHES // 5
    run = bench.under_rankflame([steps, f"time={fifth}", f"time={4 * fifth}", "wait"])
    _, early_kib, _, late_kib = map(float, run.output.split())
    (row,) = table(bench, "kernels")
    missing = abs(MANY_LAUNCHES - row["calls"]) + row["untimed_calls"] + lost_events(bench)
    yield Figure("CUDA: lost of a million launches", "", missing, at_most=0)
    error = abs(row["total_ns"] / (MANY_LAUNCHES * KERNEL_NS) - 1)
    yield Figure("CUDA: error of their time", "%", 100 * error, at_most=1)
    yield Figure("CUDA: growth after the first fifth", "MiB", (late_kib - early_kib) / 1024, at_most=2)
