"""export --format rocprof, read as scripts read AMD's files, against the software GPU's log."""

import csv
import sqlite3
import statistics
from pathlib import Path

import pytest

from cuda import STEPS, needs_nvcc
from harness import MPIRUN, rankflame, record
from rocm import RATE, kernel_ns, rocm_fixture  # noqa: F401

pytestmark = pytest.mark.root

VECTOR_ADD = "vector_add(float*, float const*, float const*)"
CLOCK_ERROR_NS = 200_000
# rocprof makes its statistics with SQLite, and has Python print them.
STATISTICS = """
    SELECT name, count(*), sum(ns), sum(ns) / count(*), sum(ns) * 100.0 / (SELECT sum(ns) FROM runs)
    FROM runs GROUP BY name ORDER BY 3 DESC, min(rowid)
"""


def read(path):
    """Rows by their columns' names, with whole numbers as such."""
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    return [
        {name: int(cell) if cell.isdigit() else cell for name, cell in zip(names, row, strict=True)}
        for row in rows
    ]


def export(recording, *selection):
    result = rankflame(
        "export", "--format", "rocprof", "-o", "csv", *selection, recording.directory
    )
    assert result.stdout == ""
    return result


def assert_statistics_follow_from_traces(folder, pid):
    trace = read(folder / "results.csv")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE runs (name, ns)")
    database.executemany("INSERT INTO runs VALUES (:KernelName, :EndNs - :BeginNs)", trace)
    expected = [
        ",".join(map(str, (f'"{row[0]}"', *row[1:]))) for row in database.execute(STATISTICS)
    ]
    database.close()
    assert (folder / "results.stats.csv").read_text().splitlines()[1:] == expected

    runs = {}
    for row in read(folder / f"{pid}_kernel_trace.csv"):
        runs.setdefault(row["Kernel_Name"], []).append(
            row["End_Timestamp"] - row["Start_Timestamp"]
        )
    rows = read(folder / f"{pid}_kernel_stats.csv")
    assert [row["Name"] for row in rows] == sorted(runs, key=lambda name: -sum(runs[name]))
    for row in rows:
        own = runs[row["Name"]]
        assert (row["Calls"], row["TotalDurationNs"]) == (len(own), sum(own))
        assert (row["MinNs"], row["MaxNs"]) == (min(own), max(own))
        assert float(row["AverageNs"]) == pytest.approx(statistics.mean(own))
        assert float(row["StdDev"]) == pytest.approx(statistics.stdev(own) if own[1:] else 0)


@pytest.mark.time_limit(120)
def test_each_dispatch_has_the_times_that_the_device_logged(rocm, out):
    steps = ["add:3:25600", "scale:2:51200", "add:1:76800", "shapes", "resources", "copies", "sync"]
    recording = rocm.record(out, *steps, SOFT_KFD_LOG="log")
    assert export(recording).stderr == ""

    (folder,) = Path("csv").iterdir()
    pid = recording.table("kernels")[0]["pid"]
    assert folder.name == f"process-{pid}"
    first, third = read(folder / "results.csv"), read(folder / f"{pid}_kernel_trace.csv")
    assert len(first) == sum(row["calls"] for row in recording.table("kernels"))
    log = [line.split() for line in Path("log").read_text().splitlines()]
    logged = [(int(row[4]), int(row[5]), int(row[6])) for row in log if int(row[4])]
    logged = logged[[items for items, _, _ in logged].index(25600) :]
    for index, (old, new, (items, start, end)) in enumerate(zip(first, third, logged, strict=True)):
        assert (old["Index"], new["Dispatch_Id"]) == (index, index + 1)
        assert (old["grd"], old["pid"], old["tid"], new["Thread_Id"]) == (items, pid, pid, pid)
        assert old["DurationNs"] == old["EndNs"] - old["BeginNs"] == end - start
        assert abs(old["BeginNs"] - start) < CLOCK_ERROR_NS
        assert old["DispatchNs"] <= old["BeginNs"]
        assert (new["Start_Timestamp"], new["End_Timestamp"]) == (old["BeginNs"], old["EndNs"])

    assert (first[0]["KernelName"], third[0]["Kernel_Name"]) == (
        f"{VECTOR_ADD} [clone .kd]",
        VECTOR_ADD,
    )
    assert third[3]["Kernel_Name"] == "void physics::scale<float, 3>(float*)"
    sizes = [f"{kind}_Size_{axis}" for kind in ("Grid", "Workgroup") for axis in "XYZ"]
    assert [third[7][name] for name in sizes] == [8, 1, 6, 4, 1, 2]
    assert [row["lds"] for row in first if row["KernelName"] == "tiled.kd"] == [16384, 32768]
    (hungry,) = [row for row in first if row["KernelName"] == "many_registers.kd"]
    assert (hungry["arch_vgpr"], hungry["accum_vgpr"], hungry["wave_size"]) == (100, 28, 64)
    assert_statistics_follow_from_traces(folder, pid)


@pytest.mark.full
@pytest.mark.time_limit(240)
def test_each_rank_of_a_hip_job_has_its_own_set(rocm, out):
    job = [*MPIRUN["mpich"], "-n", 4, *rocm.job(rocm.folder / "hip-ranks", SOFT_KFD_GPUS=2)]
    recording = record(out, *job, rate=RATE)
    export(recording)

    assert sorted(path.name for path in Path("csv").iterdir()) == ["0000", "0001", "0002", "0003"]
    for row in recording.ranks():
        rank, folder = row["rank"], Path(f"csv/{row['rank']:04}")
        items = (rank + 1) * 25600
        runs = [(r["gpu-id"], r["grd"], r["DurationNs"]) for r in read(folder / "results.csv")]
        assert runs == [(rank % 2, items, kernel_ns(items))] * (rank + 1) * 10
        assert_statistics_follow_from_traces(folder, row["pid"])


@needs_nvcc
@pytest.mark.full
def test_the_chosen_ranks_of_a_cuda_job_get_the_same_files(out):
    job = [*MPIRUN["mpich"], "-n", 1, STEPS, "add=5", "wait", ":"]
    job += ["-n", 1, STEPS, "threads=2000", "shapes", "wait"]
    recording = record(out, *job, rate=RATE, env={"HWLOC_COMPONENTS": "-opencl"})
    export(recording, "--ranks", 1)

    (folder,) = Path("csv").iterdir()
    trace = read(folder / "results.csv")
    assert (folder.name, len(trace)) == ("0001", 4 * 2000 + 5)
    assert [row["BeginNs"] for row in trace] == sorted(row["BeginNs"] for row in trace)
    assert len({row["tid"] for row in trace}) == 5
    assert_statistics_follow_from_traces(folder, recording.ranks()[1]["pid"])
