"""Fixtures, marks and the time limit that all end-to-end tests share."""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

sys.path.append(str(Path(__file__).resolve().parents[1] / "guest"))

import harness  # noqa: E402
from daemons import Daemon  # noqa: E402
from guest import Guest, what_is_missing  # noqa: E402

DEFAULT_TIME_LIMIT_S = 120
GUEST_TIME_LIMIT_S = 600
KERNELS = ["6.1", *(pytest.param(series, marks=pytest.mark.full) for series in ("6.12", "5.10"))]
SERVICES = {"new_daemon"}
SHARES = ["guest", "services", "gpu", "rest"]
GPU_FILES = re.compile("opencl|hip|cuda|level_zero|sycl|nvml|gpu|device|ranges|rocprof|doctor")
CLONE_NEWNS = 0x20000
CLONE_NEWUTS = 0x4000000
CLONE_NEWNET = 0x40000000


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long variants too")
    parser.addoption("--share", choices=SHARES, help="run only these")


def pytest_sessionstart():
    """MPI launchers listen on every address, and tests mount: keep both from the machine."""
    # A shell's background job ignores these, and would pass that on to what the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    if os.geteuid() != 0:
        return
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWNET) != 0:
        pytest.exit("root may not make namespaces here: use a privileged container or a machine", 1)
    socket.sethostname("localhost")
    harness.run("mount", "--make-rprivate", "/")
    harness.run("ip", "link", "set", "lo", "up")


def share_of(item):
    """A guest keeps one CPU busy, and tests of services mostly wait."""
    if "new_guest" in item.fixturenames:
        return "guest"
    if SERVICES & {*item.fixturenames}:
        return "services"
    return "gpu" if GPU_FILES.search(item.path.name) else "rest"


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        is_long = item.get_closest_marker("full") and not config.getoption("--full")
        return not is_long and config.getoption("--share") in (None, share_of(item))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("sampling with BPF needs root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """The limit also covers the set-up of fixtures that several tests share."""
    mark = item.get_closest_marker("time_limit")
    default = GUEST_TIME_LIMIT_S if "new_guest" in item.fixturenames else DEFAULT_TIME_LIMIT_S
    seconds = mark.args[0] if mark else default
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)
    harness.end_started_processes()


@pytest.fixture(scope="session")
def scratch_base():
    base = Path(tempfile.mkdtemp(prefix="rankflame-test-", dir="/tmp"))
    base.chmod(0o755)
    yield base
    if os.environ.get("RANKFLAME_KEEP"):
        print(f"\nkept {base}")
    else:
        shutil.rmtree(base)


@pytest.fixture(scope="session")
def scratch(scratch_base):
    """Makes directories that every user may enter and write, which are removed at the end."""

    def make():
        path = Path(tempfile.mkdtemp(dir=scratch_base))
        path.chmod(0o777)
        return path

    return make


@pytest.fixture
def work(scratch, monkeypatch):
    """The test's own directory, and its current one."""
    path = scratch()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def out(work):
    """Where to record to. It does not exist yet."""
    return work / "out"


@pytest.fixture
def tmpfs(work):
    """Mounts a new tmpfs with these options, until the test ends."""
    path = work / "tmpfs"

    def mount(options):
        path.mkdir()
        harness.run("mount", "-t", "tmpfs", "-o", options, "none", path)
        return path

    yield mount
    harness.run("umount", "--lazy", path)


@pytest.fixture(scope="session")
def public_build(scratch):
    """A copy of the program and the workloads for other users, who may not enter the clone."""
    path = scratch()
    for file in [harness.RANKFLAME, *harness.BUILD.glob("*.so")]:
        shutil.copy(file, path)
    shutil.copytree(harness.WORKLOADS, path / "workloads")
    harness.run("chmod", "-R", "u=rwX,go=rX", path)
    return path


@pytest.fixture
def memory_cgroup():
    """A child of our own, in whichever version has the controller, and the name of its limit."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    parent, limit = (
        (Path("/sys/fs/cgroup/memory" + own["memory"]), "memory.limit_in_bytes")
        if "memory" in own
        else (Path("/sys/fs/cgroup" + own[""]), "memory.max")
    )
    group = parent / f"rankflame-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"no cgroup can be made here: {error}")
    try:
        if not (group / limit).exists() or len(Path("/proc/swaps").read_text().splitlines()) > 1:
            pytest.skip("this machine has swap, or gives our cgroup's children no memory limit")
        yield group, limit
    finally:
        group.rmdir()


@pytest.fixture
def new_daemon(work, scratch, public_build):
    """Makes a daemon on a cgroup of its own, which is not started yet."""
    work.chmod(0o1777)
    with contextlib.ExitStack() as daemons:

        def make(**settings):
            daemon = Daemon(scratch(), public_build, **settings)
            daemons.callback(daemon.remove)
            return daemon

        yield make


@pytest.fixture(scope="session")
def new_guest(scratch_base):
    """Makes a guest that shares every scratch directory. Only `full` tests boot their own."""

    def make(series, **machine):
        kernel = harness.BUILD / "guest" / series
        if missing := what_is_missing(kernel):
            pytest.skip(missing)
        paths = {"RANKFLAME": harness.RANKFLAME, "WORKLOADS": harness.WORKLOADS}
        return Guest(kernel, scratch_base, environment=harness.ENVIRONMENT | paths, **machine)

    return make


@pytest.fixture(scope="session")
def shared_guest(new_guest):
    """Returns the one guest of a series, in whatever order the tests ask."""
    with contextlib.ExitStack() as guests:
        yield functools.cache(lambda series: guests.enter_context(new_guest(series)))


@pytest.fixture(scope="session", params=KERNELS)
def guest(request, shared_guest):
    return shared_guest(request.param)


@pytest.fixture(autouse=True)
def tidy_guest(request):
    guest = request.getfixturevalue("guest") if "guest" in request.fixturenames else None
    yield
    if guest:
        guest.tidy_up()
