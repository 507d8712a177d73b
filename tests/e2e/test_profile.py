"""A profile is complete by itself, holds nothing private, and is never overwritten."""

import shutil

import pytest

from harness import (
    AS_NOBODY,
    MPIRUN,
    SPINNER,
    WORKLOADS,
    Stacks,
    assert_spinner,
    record,
    run,
)

pytestmark = pytest.mark.root


def test_record_leaves_graphs_and_tables_for_the_job_and_each_rank(out):
    recording = record(out, *MPIRUN["mpich"], "-n", 2, SPINNER, 0.1)
    for folder in out, out / "ranks/0000", out / "ranks/0001":
        assert "plain_work" in (folder / "flame.svg").read_text()
        assert (folder / "kernels.csv").read_text().count("\n") == 1
    assert [path.suffix for path in (out / "data").iterdir()] == [".db"]
    assert recording.sql("PRAGMA integrity_check") == [("ok",)]
    assert "2 ranks" in recording.result.stderr and "plain_work" in recording.result.stderr
    assert "Interrupted" not in recording.result.stderr


def test_a_read_only_user_needs_neither_the_binaries_nor_the_place(out, work, tmpfs, public_build):
    program = shutil.copy(WORKLOADS / "source_lines", work / "app")
    recording = record(out, program, 0.15)
    expected = recording.export("folded")
    program.unlink()
    elsewhere = tmpfs("mode=755")
    shutil.move(out, elsewhere)
    run("mount", "-o", "remount,ro", elsewhere)
    export = [public_build / "rankflame", "export", "--format", "folded", elsewhere / "out"]
    assert run(*AS_NOBODY, *export).stdout == expected
    assert_spinner(Stacks.parse(expected), ("main", "outer_work", "first_inlined_[i]"), 0.15)


def test_a_second_run_is_the_one_read_and_the_first_is_kept(out):
    first = record(out, WORKLOADS / "spinner-first", 0.1)
    first_store = first.store
    first_bytes = first_store.read_bytes()
    ((first_run,),) = first.sql("SELECT id FROM run")
    second = record(out, WORKLOADS / "spinner-second", 0.1)
    assert first_store.read_bytes() == first_bytes
    assert {"first_work", "second_work"} & second.stacks().names == {"second_work"}
    assert {"first_work", "second_work"} & second.stacks("--run", first_run).names == {"first_work"}
    assert "--run" in second.summary()
    assert "first_work" not in (out / "flame.svg").read_text()


def test_a_second_run_leaves_no_rank_of_the_first_among_its_own(out):
    for ranks in 3, 2:
        record(out, *MPIRUN["mpich"], "-n", ranks, SPINNER, 0.05)
    assert sorted(path.parent.name for path in out.glob("ranks/*/flame.svg")) == ["0000", "0001"]


def test_variables_outside_the_allow_list_are_stored_nowhere(out):
    names = ["MY_PASSWORD", "SLURM_JWT", "PMIX_SECURITY_KEY", "OMPI_MCA_secret", "RANK_TOKEN"]
    private = {name: f"hunter2-{number}" for number, name in enumerate(names)}
    job = [*MPIRUN["mpich"], "-n", 2, SPINNER, 0.1]
    recording = record(out, *job, env=private | {"PBS_JOBID": "19.allowed"})
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"19.allowed" in written
    for word in ["hunter2", *names]:
        assert word.encode() not in written and word not in recording.result.stderr
