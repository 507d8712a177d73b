"""Functions get their own names or none, whatever the language and however odd the name."""

import csv
import io
import json
import re
import shutil
from xml.etree import ElementTree

import pytest

from harness import (
    REPOSITORY,
    SPINNER,
    WORKLOADS,
    assert_seconds,
    assert_spinner,
    rankflame,
    record,
    run,
    tolerance,
)

pytestmark = pytest.mark.root

SECONDS = 0.2


def test_parallel_regions_stay_apart_and_their_barrier_has_no_borrowed_name(out):
    waiting = {"OMP_WAIT_POLICY": "active"}
    recording = record(out, WORKLOADS / "parallel_regions", 0.4, env=waiting)
    stacks = recording.stacks()
    assert_seconds(stacks.matching(r"^two_regions.*omp_fn\.0"), 1.2)
    assert_seconds(stacks.matching(r"^two_regions.*omp_fn\.1"), 0.4)
    runtime = [row for row in recording.table("functions") if "libgomp" in (row["module"] or "")]
    unnamed = [row for row in runtime if re.fullmatch(r"libgomp.*\+0x[0-9a-f]+", row["function"])]
    named_seconds = sum(row["self_s"] for row in runtime if row not in unnamed)
    assert sum(row["self_s"] for row in unnamed) > max(0.05, 20 * named_seconds), runtime


def test_c_functions_are_not_demangled(out):
    stacks = record(out, WORKLOADS / "short_names", SECONDS).stacks()
    assert_spinner(stacks, ("main", "a", "f"), SECONDS)


def test_fortran_reads_as_module_and_procedure(out):
    stacks = record(out, WORKLOADS / "fortran_module", SECONDS).stacks()
    relaxing = stacks.through("heat_solver::relax")
    assert relaxing.seconds > SECONDS - tolerance(SECONDS), stacks
    assert relaxing.matching(r"^heat_solver::sweep.*omp_fn").seconds > 0.97 * relaxing.seconds


def test_inlined_functions_and_their_lines(out):
    recording = record(out, WORKLOADS / "source_lines", SECONDS)
    stacks = recording.stacks()
    for inlined in ["first_inlined_[i]", "second_inlined_[i]"]:
        assert_spinner(stacks, ("main", "outer_work", inlined), SECONDS)
    source = (REPOSITORY / "tests/workloads/source_lines.c").read_text().splitlines()
    spinning = {number for number, text in enumerate(source, 1) if text.startswith("\tSPIN_ON")}
    hottest = sorted(recording.table("lines"), key=lambda row: -row["self_s"])[:2]
    assert {row["line"] for row in hottest} == spinning
    for row in hottest:
        assert row["file"].endswith("source_lines.c")
        assert row["self_s"] == pytest.approx(SECONDS, abs=tolerance(SECONDS))


class TestStrippedProgram:
    @pytest.fixture
    def program(self, work):
        run("objcopy", "--only-keep-debug", SPINNER, work / "symbols")
        run("strip", "-o", work / "stripped", SPINNER)
        return work / "stripped"

    def test_functions_read_as_the_offset_of_their_start(self, out, program):
        symbols = (line.split() for line in run("nm", SPINNER).stdout.splitlines())
        names = {words[2]: f"stripped+{int(words[0], 16):#x}" for words in symbols if words[2:]}
        stacks = record(out, program, SECONDS).stacks()
        assert_spinner(stacks, (names["main"], names["plain_work"]), SECONDS)

    def test_names_come_from_a_separate_debug_file(self, out, program):
        run("objcopy", "--add-gnu-debuglink=symbols", program)
        assert_spinner(record(out, program, SECONDS).stacks(), ("main", "plain_work"), SECONDS)

    def test_the_debug_file_of_another_build_is_not_used(self, out, program):
        run("objcopy", "--add-gnu-debuglink=symbols", program)
        shutil.copy(WORKLOADS / "neighbours", "symbols")
        stacks = record(out, program, SECONDS).stacks()
        assert_seconds(stacks.matching(r"^stripped\+0x"), SECONDS)
        assert not stacks.matching("^(main$|function_|choose_function)").entries

    def test_names_come_from_minidebuginfo(self, out, program):
        run("xz", "symbols")
        run("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", program)
        assert_spinner(record(out, program, SECONDS).stacks(), ("main", "plain_work"), SECONDS)


class TestAwkwardNames:
    PUNCTUATED = "semi;colon and space"
    MARKUP = "</text><script>alert('a,b')&amp"

    @pytest.fixture(scope="class")
    def recording(self, scratch):
        return record(scratch() / "out", WORKLOADS / "awkward_names", SECONDS)

    @pytest.mark.parametrize(
        "pattern",
        [
            r"^main::\{lambda\(\)#1\}::operator\(\)",
            r"long_template<(sixteen_letters_){256}, first_ending>",
            r"long_template<(sixteen_letters_){256}, second_ending>",
            r"^semi.colon and space$",
            f"^{re.escape(MARKUP)}$",
            r"^named_thread_work",
        ],
        ids=["lambda", "long-first", "long-second", "punctuated", "markup", "named-thread"],
    )
    def test_each_is_one_frame(self, recording, pattern):
        assert_seconds(recording.stacks().complete().matching(pattern), SECONDS)

    def test_tables_keep_them_and_totals_agree_in_every_format(self, recording):
        def functions(file_format):
            options = ["--table", "functions", "--format", file_format]
            return rankflame("report", *options, recording.directory).stdout

        from_json = json.loads(functions("json"))
        from_csv = list(csv.DictReader(io.StringIO(functions("csv"), newline=""), strict=True))
        (process,) = recording.table("ranks")
        for rows in from_json, from_csv:
            assert {self.PUNCTUATED, self.MARKUP} <= {row["function"] for row in rows}
            total = sum(float(row["self_s"]) for row in rows)
            assert total == pytest.approx(process["cpu_s"], abs=0.002)
        for grouping in [], ["--by", "process"], ["--by", "thread"]:
            assert recording.stacks(*grouping).seconds == pytest.approx(process["cpu_s"], abs=0.002)

    def test_a_thread_name_is_one_printable_frame(self, recording):
        stacks = recording.stacks("--by", "thread").matching("^named_thread_work")
        named = stacks.matching(re.escape("[a]&<b>"))
        assert_seconds(named, SECONDS)
        assert all(name.isprintable() for name in named.names)
        assert "\033" not in recording.summary() + recording.result.stderr

    def test_the_flame_graph_is_strict_xml_in_which_names_stay_text(self, recording):
        by_thread = recording.export("svg", "--by", "thread")
        for svg in by_thread, (recording.directory / "flame.svg").read_text():
            elements = list(ElementTree.fromstring(svg).iter())
            assert not any(
                element.tag.endswith("script") and element.text.startswith("alert")
                for element in elements
            )
            assert any(self.MARKUP in (element.text or "") for element in elements)
