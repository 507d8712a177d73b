"""doctor agrees with record, and gives the cause and the cure of what fails."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from gpu_stand_in import StandInNode
from harness import (
    RANKFLAME,
    REPOSITORY,
    UNDER_SUDO_FROM_NOBODY,
    WORKLOADS,
    assert_one_line,
    finish,
    rankflame,
    run,
    start,
    wait_for,
)

DOCTOR = ["doctor", "--format", "json"]
NO_OPENCL = {"OCL_ICD_VENDORS": "/nonexistent"}
DRIVERS = ["amdgpu", "xe", "i915", "gpu_scheduler"]

root = pytest.mark.root


def parts_of(result):
    parts = {row["part"]: f"{row['status']}: {row['detail']}" for row in json.loads(result.stdout)}
    assert result.returncode == any(text.startswith("fails") for text in parts.values()), parts
    return parts


def doctor(*options, prefix=(), program=RANKFLAME, env=NO_OPENCL):
    return parts_of(run(*prefix, program, *DOCTOR, *options, env=env, status=None))


def assert_parts(parts, patterns):
    for name, pattern in patterns.items():
        assert re.match(pattern, parts[name]), (name, parts[name])


@pytest.fixture(scope="module")
def pocl(scratch):
    return {"POCL_CACHE_DIR": scratch(), "HOME": scratch()}


@root
def test_under_sudo_all_that_is_here_works_and_nothing_is_left(work, public_build, scratch):
    environment = UNDER_SUDO_FROM_NOBODY | {"TMPDIR": work, "POCL_CACHE_DIR": scratch()}
    parts = doctor(program=public_build / "rankflame", env=environment)
    assert_parts(
        parts,
        {
            "Sampler": "works: bpf",
            "CPU stacks": r"works: \d\d samples",
            "Attaching": r"works: \d\d samples",
            "Memory": r"works: .* 32\.\d MiB were seen mapped",
            "Heap": "works",
            "Heap, attached": "works",
            "OpenCL": "works: 5 kernels ran on .* 5 were timed",
            "OpenCL, attached": "works: .* 5 were counted",
        },
    )
    assert {"HIP", "Level Zero", "CUDA", "Kernel module", *DRIVERS} < parts.keys()
    assert list(work.iterdir()) == []


@root
def test_it_fails_where_record_does_and_with_its_words(work, out, public_build):
    prefix = ["unshare", "--time", "--fork", "--monotonic=99"]
    program = public_build / "rankflame"
    refusal = run(*prefix, program, "record", "-o", out, "--", "true", status=125).stderr
    parts = doctor(prefix=prefix, program=program)
    status, _, detail = parts["CPU stacks"].partition(": ")
    assert status == "fails" and refusal.startswith(f"rankflame: {detail}; or run the command")
    assert_parts(parts, {"Attaching": "fails: .*CPU stacks", "OpenCL": "absent: .*no device"})


@root
@pytest.mark.full
def test_an_agent_that_is_missing_fails_only_what_needs_it(work, pocl):
    parts = doctor(program=shutil.copy(RANKFLAME, work / "rankflame"), env=pocl)
    assert_parts(
        parts,
        {
            "CPU stacks": "works",
            "OpenCL": "fails: .* 0 were timed.*cannot read librankflame-agent.so.*make install",
            "OpenCL, attached": "works",
            "Heap": "fails: .*missed.*librankflame-heap.so",
        },
    )


@root
def test_a_runtime_that_is_broken_or_that_is_only_loaded(work, pocl):
    shutil.copy(WORKLOADS / "plugin-a.so", "libze_intel_gpu.so.1")
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-Dkernel=nonsense", "POCL_KERNEL_CACHE": 0}
    parts = doctor(env=pocl | broken | {"LD_LIBRARY_PATH": work})
    assert_parts(
        parts,
        {
            "OpenCL": "fails: even unrecorded, .* builds a program.*clinfo",
            "Level Zero": "works: .* loads. No kernel was tried",
        },
    )


@root
def test_each_gpu_has_a_reading_or_a_cure(work):
    node = StandInNode(work / "node")
    sound, closed = node.amdgpu(), node.i915().set({"answers/open": "{fail 13}"})
    assert_parts(
        doctor(prefix=node.prefix),
        {
            f"GPU {sound.address}": "works: .*MI250X.*, 37% load, 3.00 GiB used, 1700 MHz, 412 W",
            f"GPU {closed.address}": "limited: .*Permission denied.*join the group",
        },
    )


@root
def test_ctrl_c_leaves_nothing(work):
    process = start(RANKFLAME, "doctor", env=NO_OPENCL | {"TMPDIR": work})
    wait_for(lambda: list(work.iterdir()))
    os.killpg(process.pid, signal.SIGINT)
    finish(process, status=-signal.SIGINT)
    assert list(work.iterdir()) == []


def test_the_text_is_for_people_and_bad_input_gets_a_line(work):
    Path("junk.ko").write_text("vermagic=6.1")
    result = rankflame("doctor", "--module", "junk.ko", env=NO_OPENCL, status=1)
    assert re.search(r"^Kernel module +fails +junk.ko cannot be read", result.stdout, re.M)
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert_one_line(rankflame("doctor", "out", status=2), "'out'", "--help")
    assert_one_line(rankflame("doctor", "--format", "xml", status=2), "xml", "json")


def test_a_module_for_another_kernel_is_named_with_both_releases(guest, work):
    shutil.copy(guest.build_modules(REPOSITORY) / "rankflame.ko", work)
    if guest.release == os.uname().release:
        pytest.skip("this machine runs the guest's kernel")
    releases = f"{re.escape(guest.release)}, .* {re.escape(os.uname().release)}"
    words = f"{work}/rankflame.ko .*{releases}: .*make -C"
    assert_parts(doctor("--module", work / "rankflame.ko"), {"Kernel module": f"fails: {words}"})
    assert re.search(words, doctor()["Kernel module"])


@pytest.mark.full
def test_drivers_and_the_module_on_other_kernels(guest, work):
    modules = guest.build_modules(REPOSITORY / "tests/modules/drivers")
    module = shutil.copy(guest.build_modules(REPOSITORY) / "rankflame.ko", work / "rankflame.ko")

    def in_guest(*prefix):
        return parts_of(guest.run([*prefix, RANKFLAME, *DOCTOR], env=NO_OPENCL, status=None))

    guest.run(["modprobe", "i915"])
    with guest.loaded(modules / "lazy_gpu.ko"), guest.loaded(modules / "scheduled_gpu.ko"):
        hidden = "mount --bind /proc/sys /sys/kernel/tracing/events/gpu_scheduler && exec $@"
        before = in_guest("unshare", "--mount", "sh", "-c", hidden, "sh")
        with guest.loaded(module):
            after = in_guest()
    guest.run(["rmmod", "i915"])
    assert_parts(
        before,
        {
            "gpu_scheduler": "fails: this kernel has no event drm_sched_job",
            "Kernel module": f"limited: i915 requests .* 'sudo insmod {module}'",
        },
    )
    working = [
        "CPU stacks",
        "Attaching",
        "Memory",
        "Heap, attached",
        "i915",
        "gpu_scheduler",
        "Kernel module",
    ]
    assert_parts(after, dict.fromkeys(working, "works") | {"amdgpu": "absent", "xe": "absent"})
