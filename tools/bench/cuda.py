"""CUDA on the stand-ins: rankflame's part of a launch, without the real CUPTI's."""

import contextlib
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from attached import attach
from parts import ROUNDS, Figure, in_turn, table
from runs import Bench, BenchError

TIMED_LAUNCHES = 200_000
MANY_LAUNCHES = 1_000_000
KERNEL_NS = 2000
PROBED_LAUNCHES = 200_000
SETTLING_S = 2


def lost_events(bench: Bench) -> float:
    (store,) = bench.profile.glob("data/*.db")
    with contextlib.closing(sqlite3.connect(store)) as database:
        query = "SELECT total(count) FROM losses WHERE cause LIKE 'gpu%'"
        return float(database.execute(query).fetchone()[0])


def program(bench: Bench) -> Path:
    steps = bench.build / "tests/workloads/cuda/steps"
    if not steps.exists():
        raise BenchError(f"{steps} needs nvcc: run tools/setup bench")
    return steps


def cuda(bench: Bench) -> Iterator[Figure]:
    steps = program(bench)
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
    growth_mib = (late_kib - early_kib) / 1024
    yield Figure("CUDA: growth after the first fifth", "MiB", growth_mib)

    # The buffers that CUPTI fills between two flushes take most of a million to reach their size.
    run = bench.under_rankflame([steps, *[f"time={MANY_LAUNCHES}"] * 2, "wait"])
    _, early_kib, _, late_kib = map(float, run.output.split())
    yield Figure(
        "CUDA: growth in a second million", "MiB", (late_kib - early_kib) / 1024, at_most=2
    )


def cuda_attached(bench: Bench) -> Iterator[Figure]:
    """Each launch passes three probes: two in the runtime and one in the driver."""
    bench.output("rm", "-rf", bench.profile)
    line = [str(program(bench)), f"time={PROBED_LAUNCHES}", "-"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout
        bare_ns = float(job.stdout.readline().split()[0])
        job.stdout.readline()
        recorder = attach(bench, job.pid)
        time.sleep(SETTLING_S)
        ours_ns = float(job.communicate(f"time={PROBED_LAUNCHES}\n")[0].split()[0])
    bench.finish(recorder, "recorder")
    yield Figure("Added to an attached CUDA launch", "µs", (ours_ns - bare_ns) / 1e3)
    miscounted = abs(PROBED_LAUNCHES - sum(row["calls"] for row in table(bench, "kernels")))
    yield Figure("CUDA, attached: miscounted", "", miscounted, at_most=0)
