"""Jobs on the real DRM scheduler, in a guest whose clock counts instructions."""

import contextlib
import ctypes
import json
import sqlite3
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from parts import Figure
from runs import Bench, BenchError

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY / "tests" / "guest"))

from guest import Guest, GuestError  # noqa: E402

JOBS_OF_A_RANK = 5000
# The two ranks' times never overlap, so a job on the wrong rank shows.
SHORTEST_US = (100, 600)
SPREAD_US = 300
METRIC_GPU = 4
RECORD_FIELDS = 7
BLOCK_BYTES_MAX = 65536 * RECORD_FIELDS * 10 + 10


def steps(rank: int) -> str:
    times = (SHORTEST_US[rank] + job * 7 % SPREAD_US for job in range(JOBS_OF_A_RANK))
    return " ".join(f"plain,0,1,{time} wait" for time in times)


def numbers_of(block: bytes) -> Iterator[int]:
    """docs/store.md has the format."""
    buffer = ctypes.create_string_buffer(BLOCK_BYTES_MAX)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(buffer, len(buffer), block, len(block))
    number = shift = 0
    for byte in buffer.raw[:size]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def recorded_times(store: Path, rank: int) -> list[int]:
    query = "SELECT data FROM blocks b JOIN processes p ON p.id = b.process WHERE p.rank = ?"
    jobs = []
    with contextlib.closing(sqlite3.connect(store)) as database:
        for (block,) in database.execute(query, [rank]):
            count, *numbers = numbers_of(block)
            time_ns = 0
            for i in range(count):
                step_ns, _, _, _, metric, _, weight = numbers[i::count]
                time_ns += step_ns
                if metric == METRIC_GPU:
                    jobs.append((time_ns, weight))
    return [weight for _, weight in sorted(jobs)]


def true_times(output: Path) -> list[int]:
    totals = [json.loads(line)["rings"][0]["total_ns"] for line in output.read_text().splitlines()]
    return [after - before for before, after in pairwise([0, *totals])]


def record_in_guest(bench: Bench) -> None:
    for rank in 0, 1:
        (bench.work / f"steps-{rank}").write_text(steps(rank))
    program = bench.build / "tests/workloads/gpu_jobs"
    job = f"{program} /dev/scheduled_gpu0 $(cat steps-$PMI_RANK) >/run/truth-$PMI_RANK"
    with Guest(bench.build / "guest/6.1", bench.work, icount=True) as guest:
        modules = guest.build_modules(REPOSITORY / "tests/modules/drivers")
        with guest.loaded(modules / "scheduled_gpu.ko"):
            guest.run(
                f"""rm -rf {bench.profile}
                {bench.build}/rankflame record -o {bench.profile} -- mpirun.mpich -n 2 sh -c '{job}'
                cp /run/truth-* .""",
                time_limit=1800,
            )


def driver_jobs(bench: Bench) -> Iterator[Figure]:
    try:
        record_in_guest(bench)
    except GuestError as error:
        raise BenchError(str(error)) from None
    (store,) = bench.profile.glob("data/*.db")
    errors_us = []
    for rank in 0, 1:
        found, truth = recorded_times(store, rank), true_times(bench.work / f"truth-{rank}")
        errors_us += [abs(ours - true) / 1e3 for ours, true in zip(found, truth, strict=False)]
    right = sum(error < SHORTEST_US[1] - SHORTEST_US[0] - SPREAD_US for error in errors_us)
    yield Figure("Scheduler jobs on the right rank", "jobs", right, at_least=2 * JOBS_OF_A_RANK)
    yield Figure("Scheduler jobs: median error", "µs", median(errors_us or [1e9]), at_most=10)
    yield Figure("Scheduler jobs: largest error", "µs", max(errors_us, default=1e9))
