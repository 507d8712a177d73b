"""AMD's real runtimes on the software GPU of tests/workloads/hip/soft_kfd/soft_kfd.h."""

from dataclasses import dataclass

import pytest

import harness

RATE = 199
DEFAULT = "5.2.3"
VERSIONS = [DEFAULT, pytest.param("6.3.3", marks=pytest.mark.full)]
INSTALLED_BY = {
    "5.2.3": "'tools/setup check' on Debian 12",
    "6.3.3": "'tools/setup full' with micromamba",
}
DEVICE = "gfx90a #0"
ADDRESS = "0000:03:00.0"


def kernel_ns(items):
    """The true time of a kernel."""
    return items // 10 * 10


def copy_ns(size):
    """The true time of a copy on a DMA engine."""
    return size // 80 * 10


@dataclass(frozen=True)
class Rocm:
    """One version's workloads. Making it skips the test if that version is not installed."""

    version: str = DEFAULT

    def __post_init__(self):
        if not self.steps.exists():
            pytest.skip(f"ROCm {self.version} needs {INSTALLED_BY[self.version]}")

    @property
    def folder(self):
        return harness.WORKLOADS / f"rocm-{self.version}"

    @property
    def steps(self):
        """tests/workloads/hip/steps.cpp says what it can do."""
        return self.folder / "hip-steps"

    def job(self, *command, **variables):
        """The words that run a command on the software GPU, with these variables set."""
        # MPI's hwloc would load PoCL, whose Clang cannot share a process with that of Debian's HIP.
        variables = {"HWLOC_COMPONENTS": "-opencl"} | variables
        settings = [f"{name}={value}" for name, value in variables.items()]
        preload = 'export LD_PRELOAD="$LD_PRELOAD $0"; exec env "$@"'
        return ["sh", "-c", preload, self.folder / "soft-kfd.so", *settings, *command]

    def record(self, directory, *steps, **variables):
        """Records hip-steps."""
        return harness.record(directory, *self.job(self.steps, *steps, **variables), rate=RATE)


@pytest.fixture(scope="session", params=VERSIONS, name="rocm")
def rocm_fixture(request):
    """Each version. A test file imports rocm_fixture, and its tests take `rocm`."""
    return Rocm(request.param)
