"""Watch a profiler's own processes from outside: their memory, CPU time and BPF time."""

import contextlib
import json
import os
import re
from pathlib import Path

from runs import Bench, BenchError

PROC = Path("/proc")


def stat_fields(pid: int) -> list[bytes]:
    """From the state on, which is field 3 of proc(5)."""
    return (PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()


def children(pid: int) -> list[int]:
    found = []
    for path in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(stat_fields(int(path.name))[1]) == pid:
                found.append(int(path.name))
    return found


def cpu_seconds(pid: int) -> float:
    user, system = stat_fields(pid)[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int, key: str = "Rss:") -> int:
    """Without mapped BPF maps, which bpf_objects() counts whole."""
    total, is_bpf = 0, False
    for line in (PROC / f"{pid}/smaps").read_text(errors="replace").splitlines():
        if re.match(r"[0-9a-f]+-", line):
            is_bpf = line.endswith("bpf-map")
        elif line.startswith(key) and not is_bpf:
            total += int(line.split()[1]) * 1024
    return total


def bpf_objects(pid: int) -> dict[tuple[str, int], int]:
    """The kernel's bytes for each ("map" or "prog", id) that the process holds."""
    objects = {}
    for path in (PROC / f"{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            text = path.read_text()
            name = re.search(r"^(map|prog)_id:\s+(\d+)", text, re.M)
            size = re.search(r"^memlock:\s+(\d+)", text, re.M)
            if name and size:
                objects[name[1], int(name[2])] = int(size[1])
    return objects


class Footprint:
    """The most memory seen, and the latest CPU times."""

    def __init__(self) -> None:
        self.memory_bytes = 0
        self.cpu_by_pid: dict[int, float] = {}

    @property
    def cpu_s(self) -> float:
        return sum(self.cpu_by_pid.values())

    def watch(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            self.cpu_by_pid[pid] = cpu_seconds(pid)
            memory_bytes = resident_bytes(pid) + sum(bpf_objects(pid).values())
            self.memory_bytes = max(self.memory_bytes, memory_bytes)


class CollectorFootprint(Footprint):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self.bench = bench
        self.worker_bytes = self.cost_map = 0
        self.bpf_samples = self.bpf_ns = 0

    def watch(self, pid: int) -> None:
        for child in children(pid):
            with contextlib.suppress(OSError):
                if (PROC / f"{child}/comm").read_text() == "rf-collector\n":
                    super().watch(child)
                    self.watch_workers(children(child))
                    self.watch_sampler(child)

    def watch_workers(self, workers: list[int]) -> None:
        self.cpu_by_pid |= {worker: cpu_seconds(worker) for worker in workers}
        self.worker_bytes = max(self.worker_bytes, sum(map(resident_bytes, workers)))

    def watch_sampler(self, collector: int) -> None:
        """Once the maps are gone, the last look stands."""
        with contextlib.suppress(BenchError):
            self.cost_map = self.cost_map or self.find_cost_map(collector)
            (entry,) = json.loads(self.bpftool("dump", self.cost_map))
            costs = [cpu["value"] for cpu in entry["formatted"]["values"]]
            self.bpf_samples = sum(cost["samples"] for cost in costs)
            self.bpf_ns = sum(cost["ns"] for cost in costs)

    def find_cost_map(self, collector: int) -> int:
        for kind, number in bpf_objects(collector):
            if kind == "map" and '"sampler_cost"' in self.bpftool("show", number):
                return number
        raise BenchError("the sampler is not loaded")

    def bpftool(self, verb: str, number: int) -> str:
        return self.bench.output(self.bench.bpftool, "--json", "map", verb, "id", number)
