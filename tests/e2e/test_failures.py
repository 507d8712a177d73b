"""A job that fails leaves a profile, and a profiler or disk that fails leaves the job alone."""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import (
    MPIRUN,
    RATE,
    SPINNER,
    WORKLOADS,
    Recording,
    assert_spinner,
    cpu_seconds,
    descendants,
    finish,
    is_running,
    rankflame,
    record,
    run,
    start,
    start_recording,
    tolerance,
    wait_for,
    wait_for_descendants,
)

pytestmark = pytest.mark.root

COMMIT_INTERVAL_S = 2
WORK_SECONDS = [0.4, pytest.param(10, marks=pytest.mark.full)]
FIRST = WORKLOADS / "spinner-first"
SECOND = WORKLOADS / "spinner-second"


def failing_job(seconds, ending):
    return [*MPIRUN["openmpi"], "-n", 2, WORKLOADS / "failing", seconds, ending]


def assert_interrupted_after_work(recording, seconds):
    assert "Interrupted" in recording.summary()
    for rank in 0, 1:
        assert_spinner(recording.stacks("--ranks", rank), ("main", "doomed_work"), seconds)


def wait_until_gone(pids):
    wait_for(lambda: not any(map(is_running, pids)))


def kill_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def bpf_programs_of(pids):
    found = set()
    for pid in pids:
        for path in Path(f"/proc/{pid}/fdinfo").iterdir():
            with contextlib.suppress(OSError):
                found |= set(map(int, re.findall(r"^prog_id:\s*(\d+)", path.read_text(), re.M)))
    return found


def is_loaded(program_id):
    sys_bpf, bpf_prog_get_next_id = 321, 11
    attributes = ctypes.create_string_buffer(struct.pack("III", program_id - 1, 0, 0), 12)
    found = ctypes.CDLL(None).syscall(sys_bpf, bpf_prog_get_next_id, attributes, 12) == 0
    return found and struct.unpack("III", attributes.raw)[1] == program_id


class SteppedJob:
    """Runs first_work, and waits to be told before it runs a further command and ends."""

    SECONDS = 0.3

    def __init__(self, directory, *then, **options):
        script = f'{FIRST} {self.SECONDS}; echo first; read _; "$@"; echo second; read _; echo end'
        self.process = start_recording(
            directory, "sh", "-c", script, "sh", *then, stdin=-1, **options
        )
        assert self.process.stdout.readline() == "first\n"

    def wait_until_stored(self, directory):
        def is_stored():
            folded = rankflame("export", "--format", "folded", directory, status=None).stdout
            return "first_work" in folded

        wait_for(is_stored)
        time.sleep(COMMIT_INTERVAL_S + 0.5)

    def go_on(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "second\n"

    def end(self, status=0):
        result = finish(self.process, status, stdin_text="\n")
        assert result.stdout == "end\n"
        return result


@pytest.mark.parametrize("seconds", WORK_SECONDS)
@pytest.mark.parametrize(("ending", "status"), [("abort", 7), ("segfault", 128 + signal.SIGSEGV)])
def test_a_job_that_fails_leaves_its_whole_profile(out, ending, status, seconds):
    recording = record(out, *failing_job(seconds, ending), status=status)
    assert_interrupted_after_work(recording, seconds)


@pytest.mark.parametrize("seconds", WORK_SECONDS)
def test_a_job_whose_group_is_terminated_and_killed_leaves_its_whole_profile(out, seconds):
    process = start_recording(out, *failing_job(seconds, "hang"))
    assert process.stdout.readline() == "worked\n"
    everyone = descendants(process.pid)
    os.killpg(process.pid, signal.SIGTERM)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    wait_until_gone(everyone)
    assert_interrupted_after_work(Recording(out), seconds)


@pytest.mark.parametrize("seconds", WORK_SECONDS)
def test_killing_everything_at_once_loses_no_more_than_the_last_interval(out, seconds):
    process = start_recording(out, *failing_job(seconds, "hang"))
    assert process.stdout.readline() == "worked\n"
    time.sleep(COMMIT_INTERVAL_S + 1)
    everyone = [process.pid, *descendants(process.pid)]
    kill_all(everyone, signal.SIGSTOP)
    kill_all(everyone, signal.SIGKILL)
    wait_until_gone(everyone)
    assert not list(out.glob("data/*.db")), "the log was sealed: this was no crash"
    assert_interrupted_after_work(Recording(out), seconds)


@pytest.mark.parametrize("victims", ["record", "collector", "record-and-collector"])
def test_killing_the_profiler_harms_no_job_and_leaves_no_probes(out, victims):
    job = SteppedJob(out, SECOND, 0.2)
    job.wait_until_stored(out)
    wrapper = job.process.pid
    (collector,) = wait_for_descendants(wrapper, "rf-collector")
    everyone = [wrapper, *descendants(wrapper)]
    programs = bpf_programs_of(everyone)
    assert programs
    pids = {"record": wrapper, "collector": collector}
    kill_all([pids[name] for name in victims.split("-and-")], signal.SIGKILL)
    job.go_on()
    job.end(status=0 if victims == "collector" else -signal.SIGKILL)
    wait_until_gone(everyone)
    wait_for(lambda: not any(map(is_loaded, programs)))
    recording = Recording(out)
    assert "Interrupted" in recording.summary()
    assert_spinner(recording.stacks(), ("main", "first_work"), job.SECONDS)


def test_killing_the_worker_costs_no_samples(out):
    job = SteppedJob(out, SECOND, 0.3)
    kill_all(wait_for_descendants(job.process.pid, "rf-worker"), signal.SIGKILL)
    job.go_on()
    job.end()
    assert_spinner(Recording(out).stacks(), ("main", "second_work"), 0.3)


@pytest.mark.parametrize("pause", [1, pytest.param(5, marks=pytest.mark.full)])
def test_samples_lost_while_the_collector_is_paused_are_counted(out, pause):
    seconds = pause + 1.2
    process = start_recording(out, WORKLOADS / "recursion", 480, seconds - 0.3)
    (job,) = wait_for_descendants(process.pid, "recursion")
    (collector,) = wait_for_descendants(process.pid, "rf-collector")
    wait_for(lambda: cpu_seconds(job) > 0.5)
    os.kill(collector, signal.SIGSTOP)
    wait_for(lambda: not is_running(job) or cpu_seconds(job) > 0.5 + pause)
    os.kill(collector, signal.SIGCONT)
    summary = finish(process).stderr
    (row,) = Recording(out).table("ranks")
    assert row["lost_samples"] > 0
    counted = (row["samples"] + row["lost_samples"]) / RATE
    assert counted == pytest.approx(seconds, abs=tolerance(seconds))
    assert f"{row['lost_samples']:,} lost" in summary
    assert "fell behind" in summary and "-F" in summary


def fill(disk):
    run("dd", "if=/dev/zero", f"of={disk}/ballast", "bs=4k", status=1)
    return disk / "ballast"


def assert_earlier_data_and_a_marked_gap(recording):
    assert_spinner(recording.stacks(), ("main", "first_work"), SteppedJob.SECONDS)
    assert re.search("gap|missing|could not be written", recording.summary())


def test_a_disk_that_fills_up_keeps_what_was_written(tmpfs):
    disk = tmpfs("size=1m")
    job = SteppedJob(disk / "out", WORKLOADS / "random_tree", 1)
    job.wait_until_stored(disk / "out")
    fill(disk)
    job.go_on()
    complaint = job.end().stderr
    assert re.search(rf"^rankflame: .*{disk}/out/data/\S+.*No space left", complaint, re.M)
    assert_earlier_data_and_a_marked_gap(Recording(disk / "out"))


def test_recording_goes_on_when_a_full_disk_has_room_again(tmpfs):
    disk = tmpfs("size=16m")
    job = SteppedJob(disk / "out", WORKLOADS / "random_tree", 0.9)
    ballast = fill(disk)
    job.go_on()
    assert "No space left" in job.process.stderr.readline()
    ballast.unlink()
    job.end()
    recording = Recording(disk / "out")
    rows = recording.table("ranks")
    counted = sum(row["samples"] + row["lost_samples"] for row in rows) / RATE
    assert counted == pytest.approx(1.2, abs=tolerance(1.2))
    assert recording.store.exists()


@pytest.fixture
def stalling_disk(work):
    """Its mount point, the directory behind that, and the file whose presence stalls it."""
    if not Path("/dev/fuse").exists():
        pytest.skip("this kernel has no FUSE")
    mount, backing, switch = work / "mount", work / "backing", work / "stall"
    mount.mkdir()
    backing.mkdir()
    server = start(WORKLOADS / "stalling_fs", backing, mount, switch)
    wait_for(mount.is_mount)
    yield mount, backing, switch
    server.kill()
    run("umount", "--lazy", mount)


def test_a_disk_that_stops_answering_holds_up_neither_job_nor_wrapper(stalling_disk):
    mount, backing, switch = stalling_disk
    job = SteppedJob(mount / "out", SECOND, 0.3)
    job.wait_until_stored(backing / "out")
    switch.touch()
    job.go_on()
    complaint = job.end().stderr
    assert re.search(rf"^rankflame: .*{mount}/out/data/\S+.*(answer|stall)", complaint, re.M)
    assert_earlier_data_and_a_marked_gap(Recording(backing / "out"))


def test_a_program_on_a_fuse_mount_has_names_and_lines(out, stalling_disk):
    mount, backing, _ = stalling_disk
    shutil.copy(WORKLOADS / "source_lines", backing)
    stacks = record(out, mount / "source_lines", 0.15).stacks()
    assert_spinner(stacks, ("main", "outer_work", "first_inlined_[i]"), 0.15)


@pytest.mark.full
def test_a_stall_under_the_jobs_program_does_not_hold_up_the_wrapper(out, stalling_disk):
    mount, backing, switch = stalling_disk
    shutil.copy(SPINNER, backing)
    script = f"{FIRST} 0.2; sleep 2; {mount}/spinner 0.05; touch {switch}; sleep 2"
    recording = record(out, "sh", "-c", script)
    assert_spinner(recording.stacks(), ("main", "first_work"), 0.2)


def test_a_short_stall_of_the_disk_loses_nothing(stalling_disk):
    mount, _, switch = stalling_disk
    job = SteppedJob(mount / "out", SPINNER, COMMIT_INTERVAL_S + 0.5)
    switch.touch()
    job.go_on()
    switch.unlink()
    job.end()
    stacks = Recording(mount / "out").stacks()
    assert_spinner(stacks, ("main", "plain_work"), COMMIT_INTERVAL_S + 0.5)
