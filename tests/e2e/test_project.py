"""What a new user meets first: help, the version, the demo and installation."""

import re

import pytest

from harness import (
    SPINNER,
    Recording,
    assert_one_line,
    assert_spinner,
    rankflame,
    record_command,
    run,
)
from installing import make

OPTIONS = {
    "record": [
        "-o",
        "-F",
        "--heap",
        "--no-agent",
        "--best-effort",
        "--pid",
        "--job",
        "--cgroup",
        "--all",
    ],
    "report": ["--table", "--format", "--ranks", "--run", "--world", "--since", "--until"],
    "daemon": ["--config", "--cgroup", "-o"],
    "top": ["--pid", "--cgroup", "--count"],
    "doctor": ["--format", "--module"],
    "export": ["--format", "-o", "--metric", "--by", "--ranks"],
}


def test_version():
    assert re.fullmatch(r"rankflame \d+\.\d+\.\d+\n", rankflame("--version").stdout)


def test_help_lists_the_commands():
    text = rankflame("--help").stdout
    assert all(re.search(rf"^ +{command} ", text, re.M) for command in OPTIONS)
    assert rankflame(status=2).stderr == text


@pytest.mark.parametrize("command", OPTIONS)
def test_help_of_a_command_lists_its_options(command):
    result = rankflame(command, "--help")
    assert f"rankflame {command}" in result.stdout and result.stderr == ""
    for option in OPTIONS[command]:
        assert re.search(rf"\s{option}\b", result.stdout), option


def test_an_unknown_command():
    assert_one_line(rankflame("recrod", status=2), "recrod", "--help")


@pytest.mark.root
def test_the_installed_program_records_and_finds_its_agent(work, out):
    make("install", f"DESTDIR={work}", "PREFIX=/opt/rf")
    job = ["sh", "-c", 'echo "$OPENCL_LAYERS"; "$0" 0.2', SPINNER]
    result = run(*record_command(out, *job, program=work / "opt/rf/bin/rankflame"))
    (agent,) = (work / "opt/rf/lib").rglob("*agent.so")
    unit = (work / "opt/rf/lib/systemd/system/rankflame.service").read_text()
    assert "ExecStart=/opt/rf/bin/rankflame daemon" in unit
    assert agent.samefile(result.stdout.strip())
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), 0.2)


@pytest.mark.root
def test_the_demo_shows_its_slow_rank_and_its_kernels(out):
    result = make("demo", f"DEMO_OUTPUT={out}")
    assert f"{out}/ranks/0000/flame.svg" in result.stdout
    recording = Recording(out)
    light, heavy = (recording.stacks("--ranks", rank).matching("^pair_energy") for rank in (0, 1))
    assert heavy.seconds > 2 * light.seconds > 0
    kernels = {(row["rank"], row["kernel"], row["calls"]) for row in recording.table("kernels")}
    assert kernels == {(rank, name, 150) for rank in (0, 1) for name in ("diffuse", "react")}
