"""A profile of each format version reads as it did in the release that wrote it.

Never record these profiles again. Change expected/ only to correct a result that was wrong.
tests/profiles/record-sample makes the profile of a new version.
"""

import csv
import io
import shutil

import pytest

from harness import REPOSITORY, Recording, rankflame

PROFILES = REPOSITORY / "tests" / "profiles"
STORES = sorted([*PROFILES.glob("*/*.db"), *PROFILES.glob("*/*.log")])


@pytest.fixture(params=STORES, ids=lambda path: path.parent.name + path.suffix)
def store(request):
    return request.param


@pytest.fixture
def recording(store, work):
    (work / "data").mkdir()
    shutil.copy(store, work / "data")
    return Recording(work)


def rows(text, columns):
    return sorted([row[name] for name in columns] for row in csv.DictReader(io.StringIO(text)))


def test_tables_keep_their_columns_and_values(store, recording):
    tables = {path.stem: path.read_text() for path in store.parent.glob("expected/*.csv")}
    assert {"ranks", "functions", "lines", "kernels", "transfers"} <= tables.keys()
    for table, expected in tables.items():
        columns = expected.partition("\n")[0].split(",")
        result = rankflame("report", "--table", table, "--format", "csv", recording.directory)
        assert rows(result.stdout, columns) == rows(expected, columns) != [], table


def test_stacks_are_whole(store, recording):
    metrics = {path.stem: path.read_text() for path in store.parent.glob("expected/*.folded")}
    assert {"cpu", "gpu"} <= metrics.keys()
    for metric, expected in metrics.items():
        folded = recording.export("folded", "--by", "rank", "--metric", metric)
        assert sorted(folded.splitlines()) == sorted(expected.splitlines()), metric


def test_the_summary_finds_the_demos_slow_rank(recording):
    summary = " ".join(recording.summary().split())
    assert "Rank 1 (node1.example)" in summary and "while it ran pair_energy" in summary


@pytest.mark.root
def test_the_current_version_has_a_profile_here(out):
    rankflame("record", "-o", out, "--", "true")
    ((version,),) = Recording(out).sql("PRAGMA user_version")
    assert {path.suffix for path in PROFILES.glob(f"version-{version}/*.*")} == {".db", ".log"}
