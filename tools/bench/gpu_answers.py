"""What named ranges cost a job, and what a million launches cost whoever asks about them."""

import os
import time
from collections.abc import Iterator
from statistics import median

from parts import ROUNDS, Figure, in_turn, table
from runs import Bench, BenchError

# Few enough for the ring to hold them all, so that none takes the short way.
TIMED_RANGES = 20_000
LAUNCHES = 1_000_000
KERNEL_S = 2e-6


def gpu_answers(bench: Bench) -> Iterator[Figure]:
    workloads = bench.build / "tests/workloads/cuda"
    if not (workloads / "ranges").exists():
        raise BenchError(f"{workloads}/ranges needs nvcc: run tools/setup bench")

    job = [workloads / "ranges", "time", TIMED_RANGES]
    runs = in_turn(ROUNDS, job, bench.bare, bench.under_rankflame)
    bare_ns, ours_ns = (median(float(run.output) for run in each) for each in runs)
    yield Figure("Added to an NVTX push and pop", "µs", (ours_ns - bare_ns) / 1e3)

    run = bench.under_rankflame([workloads / "steps", f"add={LAUNCHES}", "wait"])
    yield Figure("Wait after a million launches", "s", run.after_s)
    (row,) = table(bench, "gpu_activity")
    (kernel,) = table(bench, "kernels")
    timed = kernel["calls"] - kernel["untimed_calls"]
    yield Figure("Those that lack their times", "", LAUNCHES - timed, at_most=0)
    error = abs(row["busy_s"] / (timed * KERNEL_S) - 1)
    yield Figure("Error of their busy time", "%", 100 * error, at_most=1)

    export = [bench.build / "rankflame", "export", "--format", "rocprof", "-o", "rocprof"]
    began = time.monotonic()
    process = bench.start([*export, bench.profile], "export")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    bench.finish(process, "export")
    yield Figure("Export of them for rocprof", "s", time.monotonic() - began)
    yield Figure("Memory of that export", "MiB", usage.ru_maxrss / 1024)
