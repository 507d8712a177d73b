"""HIP when attached, on AMD's real runtimes over the software GPU, whose log is the truth."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from attached import attach
from parts import Figure, table
from runs import Bench, BenchError

# Work-items, and so nanoseconds, with the launches of each in one round.
MIX = {10_240: 60, 102_400: 20, 1_024_000: 3, 4_096_000: 1}
MIX_ROUNDS = 300
BURST = 2000
BURSTS = 25
PROBES_S = 2
KERNEL_PACKET = "2"


def run(bench: Bench, folder: Path, steps: list[str], is_attached: bool, log: object = None) -> str:
    """What the job printed. It is attached to while it pauses, before the steps."""
    gate = bench.work / "gate"
    gate.unlink(missing_ok=True)
    os.mkfifo(gate)
    variables = [f"LD_PRELOAD={folder}/soft-kfd.so", *([f"SOFT_KFD_LOG={log}"] if log else [])]
    words = ["env", *variables, folder / "hip-steps", "add", "sync", "pause", *steps]
    job = bench.start(["sh", "-c", 'exec "$@" <"$0"', gate, *words], "job")
    recorder: subprocess.Popen[bytes] | None = None
    with gate.open("w"):
        while job.poll() is None and "paused" not in (bench.work / "job.out").read_text():
            time.sleep(0.1)
        if is_attached:
            bench.output("rm", "-rf", bench.profile)
            recorder = attach(bench, job.pid)
            time.sleep(PROBES_S)
    output = bench.finish(job, "job")
    if recorder:
        bench.finish(recorder, "recorder")
    return output


def true_times(log: Path) -> Counter[int]:
    """The device is a thread. When it wakes late its read index lags, which counts as error."""
    times: Counter[int] = Counter()
    for line in log.read_text().splitlines():
        _, _, kind, _, items, start, end, _ = line.split()
        if kind == KERNEL_PACKET and int(items) in MIX:
            times[int(items)] += int(end) - int(start)
    return times


def mix(bench: Bench, folder: Path) -> Iterator[Figure]:
    log = bench.work / "packets"
    steps = [f"add:{count}:{items}" for items, count in MIX.items()] * MIX_ROUNDS
    run(bench, folder, [*steps, "sync"], is_attached=True, log=log)
    rows = {int(row["global_items"]): row for row in table(bench, "kernels")}
    if rows.keys() != MIX.keys():
        raise BenchError(f"the attached recording has kernels of {sorted(rows)} work-items")
    wrong = sum(abs(rows[items]["calls"] - count * MIX_ROUNDS) for items, count in MIX.items())
    truth, seen = true_times(log), {items: row["total_ns"] or 0 for items, row in rows.items()}
    true_ns, seen_ns = sum(truth.values()), sum(seen.values())
    worst = max(abs(seen[items] / seen_ns - truth[items] / true_ns) for items in MIX)
    name = f"{folder.name}, attached"
    yield Figure(f"{name}: miscounted", "launches", wrong, at_most=0)
    yield Figure(f"{name}: worst share", "points off", 100 * worst, at_most=5)
    yield Figure(f"{name}: total time", "% off", 100 * abs(seen_ns / true_ns - 1))


def launch_us(bench: Bench, folder: Path, is_attached: bool) -> float:
    """The launching thread's CPU time for a launch, in the median burst."""
    steps = ["usage", f"add:{BURST}:256", "usage", "sync"] * BURSTS
    lines = run(bench, folder, steps, is_attached).splitlines()
    marks = [float(line.split()[1]) for line in lines if line.startswith("usage")]
    bursts = zip(marks[::2], marks[1::2], strict=True)
    return median(after - before for before, after in bursts) / BURST / 1e3


def hip_attached(bench: Bench) -> Iterator[Figure]:
    programs = sorted(bench.build.glob("tests/workloads/rocm-*/hip-steps"))
    if not programs:
        raise BenchError("the HIP workloads need ROCm: run tools/setup bench on Debian 12")
    for folder in (program.parent for program in programs):
        yield from mix(bench, folder)
        bare, ours = (launch_us(bench, folder, is_attached) for is_attached in (False, True))
        yield Figure(f"{folder.name}, attached: a launch", "µs more", ours - bare)
