"""CUDA programs from nvcc on the stand-ins in tests/workloads/cuda, whose work is known."""

import pytest

from harness import WORKLOADS

CUDA = WORKLOADS / "cuda"
STEPS = CUDA / "steps"
FIRST_DEVICE, SECOND_DEVICE = "Stand-in H100 #0", "Stand-in H100 #1"
FLOAT_STENCIL, DOUBLE_STENCIL = "physics::stencil<float, 2>", "physics::stencil<double, 4>"

# What the step `shapes` launches, once each: kernel, work-items in all and in a group, nanoseconds.
SHAPES = [
    (FLOAT_STENCIL, "64x32", "8x4", 3000),
    (DOUBLE_STENCIL, "16x8x8", "4x2x2", 4000),
    ("plain_c", "1", "1", 1000),
    ("plain_c", str(1 << 40), "1024", 5000),
    ("plain_c", "96x1x2", "32x1x1", 5000),
]

# Loads CUDA only once it has read a line, and then takes steps as `steps -` does.
FROM_PYTHON = [
    "/usr/bin/python3",
    "-c",
    """if True:
    import ctypes, os, sys
    print(os.getpid(), 0, 0, flush=True)
    for line in sys.stdin:
        ctypes.CDLL(sys.argv[1]).take_step(line.strip().encode())
        print(os.getpid(), 0, 0, flush=True)
    """,
    CUDA / "steps.so",
]

needs_nvcc = pytest.mark.skipif(
    not STEPS.exists(), reason="needs nvcc and CUPTI's headers of CUDA 13: run tools/setup check"
)
needs_nvml = pytest.mark.skipif(
    not (CUDA / "libnvidia-ml.so.1").exists(), reason="needs nvml.h: run tools/setup check"
)


class Steps:
    """Drives a process that takes steps from its input. It tells its last handles."""

    def __init__(self, process):
        self.process = process
        self.read_answer()

    def read_answer(self):
        pid, self.function, self.graph = self.process.stdout.readline().split()
        self.pid = int(pid)

    def take(self, *steps):
        for step in steps:
            print(step, file=self.process.stdin, flush=True)
            self.read_answer()
        return self
