"""Bad input gets one line with the cause and the cure, and costs nothing else."""

import contextlib
import errno
import random
import re
import shutil
import sqlite3
import struct
from pathlib import Path

import pytest

from harness import (
    AS_NOBODY,
    SPINNER,
    UNDER_SUDO_FROM_NOBODY,
    WORKLOADS,
    Recording,
    assert_one_line,
    assert_seconds,
    assert_spinner,
    rankflame,
    record,
    record_command,
    run,
)

CANNOT_START = 125
LEAVE_A_MARK = ["sh", "-c", "touch ran; exit 3"]
READERS = [["report"], ["report", "--table", "ranks"], ["export", "--format", "folded"]]


def assert_refused(result, work, *patterns):
    assert result.returncode == CANNOT_START, result
    assert_one_line(result, *patterns)
    assert not (work / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ([], "command"),
        (["--"], "command"),
        (["--no-such-option", "--", *LEAVE_A_MARK], "--no-such-option.*--help"),
        (["-F"], "-F"),
        *((["-F", rate, "--", *LEAVE_A_MARK], "-F|rate") for rate in ["0", "-5", "9x", "10001"]),
    ],
    ids=lambda value: " ".join(value[:2]) if isinstance(value, list) else "",
)
def test_a_malformed_record_command(work, arguments, pattern):
    assert_refused(rankflame("record", *arguments, status=None), work, pattern)
    assert not list(work.iterdir())


@pytest.mark.root
@pytest.mark.parametrize(
    ("command", "status"),
    [("no-such-command", 127), ("./no-such-file", 127), ("/etc/passwd", 126), ("/etc", 126)],
)
def test_a_command_that_cannot_be_run(out, command, status):
    assert_one_line(record(out, command, status=status).result, re.escape(command))
    assert not list(out.glob("data/*")), "a run that never began would hide the one before"


@pytest.mark.root
class TestUnwritableDirectory:
    def test_on_a_read_only_file_system(self, work, tmpfs):
        out = tmpfs("ro") / "out"
        result = record(out, *LEAVE_A_MARK, status=None).result
        assert_refused(result, work, out, "Read-only", "-o")

    def test_where_a_file_is(self, work, out):
        out.write_text("precious")
        assert_refused(record(out, *LEAVE_A_MARK, status=None).result, work, out, "-o")
        assert out.read_text() == "precious"

    def test_that_root_could_write_but_the_sudo_user_cannot(self, work, out, public_build):
        out.mkdir(mode=0o755)
        command = record_command(out, *LEAVE_A_MARK, program=public_build / "rankflame")
        result = run(*command, env=UNDER_SUDO_FROM_NOBODY, status=None)
        assert_refused(result, work, out, "Permission denied", "-o")
        assert not list(out.iterdir())

    def test_best_effort_runs_the_job_anyway(self, work, tmpfs):
        out = tmpfs("ro") / "out"
        assert_one_line(record(out, *LEAVE_A_MARK, options=["--best-effort"], status=3).result, out)
        assert (work / "ran").exists()


@pytest.mark.root
@pytest.mark.parametrize(
    ("prefix", "pattern"),
    [
        pytest.param(AS_NOBODY, "sudo|root", id="unprivileged"),
        *(
            pytest.param(
                [WORKLOADS / "refuse_call", call, number],
                "BPF|perf",
                id=f"{call}-{errno.errorcode[number]}",
            )
            for call in ["bpf", "perf_event_open"]
            for number in [errno.EPERM, errno.ENOSYS]
        ),
    ],
)
class TestKernelThatRefuses:
    def test_nothing_is_run_or_left(self, work, out, public_build, prefix, pattern):
        program = public_build / "rankflame"
        command = record_command(out, *LEAVE_A_MARK, options=["--sampler=bpf"], program=program)
        assert_refused(run(*prefix, *command, status=None), work, pattern, "--best-effort")
        assert not list(out.glob("data/*"))

    def test_best_effort_runs_the_job_untouched(self, out, public_build, prefix, pattern):
        job = ["sh", "-c", "env; ls /proc/self/fd; exit 3"]
        program = public_build / "rankflame"
        options = ["--sampler=bpf", "--best-effort"]
        command = record_command(out, *job, options=options, program=program)
        result = run(*prefix, *command, status=3)
        assert result.stdout == run(*prefix, *job, status=3).stdout
        assert re.fullmatch(f"rankflame: .*({pattern}).*\n", result.stderr)


@pytest.mark.root
def test_a_shifted_clock_is_refused(work, out):
    if not Path("/proc/self/timens_offsets").exists():
        pytest.skip("this kernel has no time namespaces")
    shifted = ["unshare", "--time", "--monotonic", "100", "--fork"]
    result = run(*shifted, *record_command(out, *LEAVE_A_MARK), status=None)
    assert_refused(result, work, "time namespace", "outside")


def section(path, name):
    """Its offset and size in the file."""
    headers = run("readelf", "--section-headers", "--wide", path).stdout
    found = re.search(rf"\] {re.escape(name)} +\S+ +\S+ (\S+) (\S+)", headers)
    return int(found[1], 16), int(found[2], 16)


@pytest.mark.root
@pytest.mark.parametrize(
    "part", ["section-table", "truncated", ".symtab", ".strtab", ".eh_frame", ".debug_info"]
)
def test_a_damaged_program_costs_no_samples_and_no_other_names(out, work, part):
    original = WORKLOADS / "source_lines"
    image = bytearray(original.read_bytes())
    if part == "section-table":
        struct.pack_into("<Q", image, 0x28, 1 << 62)
    elif part == "truncated":
        del image[section(original, ".comment")[0] :]
    else:
        offset, size = section(original, part)
        image[offset : offset + size] = random.Random(1).randbytes(size)
    damaged = work / "damaged"
    damaged.write_bytes(image)
    damaged.chmod(0o755)
    recording = record(out, "sh", "-c", './damaged 0.1; "$0" 0.2', SPINNER)
    stacks = recording.stacks()
    assert_spinner(stacks, ("main", "plain_work"), 0.2)
    assert_seconds(stacks, 0.4)
    if part in ("section-table", "truncated", ".eh_frame"):
        assert recording.summary().count(str(damaged)) == 1, recording.summary()


@pytest.mark.root
def test_a_recording_without_samples_says_so(scratch):
    recordings = (record(scratch() / "out", "true", rate=1) for _ in range(5))
    recording = next(each for each in recordings if not each.export("folded"))
    for summary in recording.result.stderr, recording.summary():
        assert re.search("no samples", summary, re.IGNORECASE), summary
        assert "nan" not in summary.lower().split()
    assert recording.table("functions") == []


@pytest.mark.parametrize("reader", READERS, ids=" ".join)
@pytest.mark.parametrize("exists", [False, True], ids=["missing", "empty"])
def test_a_directory_that_holds_no_recording(out, reader, exists):
    if exists:
        out.mkdir()
    assert_one_line(rankflame(*reader, out, status=1), out)


@pytest.mark.root
class TestReading:
    @pytest.fixture(scope="class")
    def original(self, scratch):
        return record(scratch() / "out", "env", "PMI_RANK=0", "PMI_SIZE=2", SPINNER, 0.2)

    @pytest.fixture
    def recording(self, original, out):
        return Recording(shutil.copytree(original.directory, out))

    @staticmethod
    def damage(store, kind):
        data = store.read_bytes()
        if kind == "newer":
            with contextlib.closing(sqlite3.connect(store)) as db:
                db.execute("PRAGMA user_version = 999")
            return
        noise = random.Random(1).randbytes(len(data))
        damaged = {
            "empty": b"",
            "noise": noise,
            "cut-short": data[: len(data) // 2],
            "noise-after-the-header": data[:100] + noise[100:],
        }
        store.write_bytes(damaged[kind])

    DAMAGE = ["empty", "noise", "cut-short", "noise-after-the-header", "newer"]

    @pytest.mark.parametrize("kind", DAMAGE)
    def test_a_store_that_cannot_be_read(self, recording, kind):
        self.damage(recording.store, kind)
        cause = "newer|later" if kind == "newer" else "damaged|not a"
        for reader in READERS:
            result = rankflame(*reader, recording.directory, status=1)
            assert_one_line(result, recording.store.name, cause)

    @pytest.mark.parametrize("kind", DAMAGE)
    def test_one_bad_store_does_not_hide_the_other_nodes(self, recording, kind):
        good = recording.store
        bad = good.with_name(good.name.replace("localhost", "another"))
        shutil.copy(good, bad)
        self.damage(bad, kind)
        assert_spinner(recording.stacks(), ("main", "plain_work"), 0.2)
        for reader in READERS:
            result = rankflame(*reader, recording.directory)
            assert bad.name in result.stdout + result.stderr

    @pytest.mark.parametrize(
        "ranks", ["", "x", "1,", ",1", "1,,2", "3-1", "-1", "1-", "1-2-3", "1 2", "0x1", "9" * 30]
    )
    def test_a_malformed_rank_list(self, original, ranks):
        result = rankflame("report", "--ranks", ranks, original.directory, status=2)
        assert_one_line(result, f"'{ranks}'", r"\d,\d+-\d")

    @pytest.mark.parametrize(
        ("options", "pattern"),
        [
            (["report", "--table", "nonsense"], "nonsense.*functions"),
            (["report", "--table", "ranks", "--format", "nonsense"], "nonsense.*json"),
            (["export", "--format", "nonsense"], "nonsense.*folded"),
            (["export", "--format", "folded", "--metric", "nonsense"], "nonsense.*gpu"),
            (["export", "--format", "folded", "--by", "nonsense"], "nonsense.*thread"),
            (["export", "--format", "folded", "-o", "/no/such/file"], "/no/such/file"),
            (["export", "--format", "folded", "-o", "/dev/full"], "No space left"),
            (["report", "--ranks", "5"], "5"),
            (["report", "--run", "nonsense"], "nonsense"),
        ],
        ids=lambda value: " ".join(value[-2:]) if isinstance(value, list) else "",
    )
    def test_an_option_that_cannot_be_met(self, original, options, pattern):
        result = rankflame(*options, original.directory, status=None)
        assert result.returncode in (1, 2)
        assert_one_line(result, pattern)
