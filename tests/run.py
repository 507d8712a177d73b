"""Run the linters, the unit tests and pytest, and add their results up. `make check` calls this."""

import argparse
import os
import shlex
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path(os.environ.get("RANKFLAME_BUILD", "build"))
FULL_FUZZ_SCALE = 20
UNIT_TIME_LIMIT_S = 600
# These run side by side. tests/e2e/conftest.py says which tests each has.
SHARES = ("guest", "services", "gpu", "rest")


def lint() -> Counter[str]:
    """A clean result is no test, and is not counted."""
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    status = subprocess.call(["tools/lint"], env=environment | {"BUILD": str(BUILD)})
    return Counter(failed=int(status != 0))


def run_unit_program(program: str, full: bool) -> Counter[str]:
    environment = os.environ | {"CMOCKA_MESSAGE_OUTPUT": "TAP"}
    if full:
        environment.setdefault("RANKFLAME_FUZZ_SCALE", str(FULL_FUZZ_SCALE))
    result = subprocess.run(
        ["timeout", "--verbose", str(UNIT_TIME_LIMIT_S), program],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    counts: Counter[str] = Counter()
    for line in result.stdout.splitlines():
        if line.startswith(("ok ", "not ok ")):
            verdict = "passed" if line.startswith("ok ") else "failed"
            counts["skipped" if "# SKIP" in line else verdict] += 1
    # A sanitizer ends a program without a word from cmocka.
    if not counts["failed"] and (result.returncode != 0 or not counts.total()):
        counts["failed"] = 1
    details = result.stdout if counts["failed"] or counts["skipped"] else ""
    verdict = "FAILED" if counts["failed"] else "ok"
    print(f"{details}{Path(program).name}: {counts.total()} tests, {verdict}", flush=True)
    return counts


def unit_tests(programs: list[str], full: bool) -> Counter[str]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return sum(pool.map(lambda program: run_unit_program(program, full), programs), Counter())


def run_share(share: str, as_root: str, full: bool) -> Counter[str]:
    report = BUILD / f"junit-{share}.xml"
    report.unlink(missing_ok=True)
    command = [*shlex.split(as_root), "env", f"RANKFLAME_BUILD={BUILD}", sys.executable, "-B"]
    command += ["-m", "pytest", "tests/e2e", f"--share={share}", f"--junitxml={report}"]
    command += ["--full"] if full else []
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
    print(f"-- {share}\n{result.stdout}", flush=True)
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    if result.returncode != 0 and not counts["failed"]:
        counts["failed"] = 1
    return counts


def end_to_end_tests(as_root: str, full: bool) -> Counter[str]:
    with ThreadPoolExecutor(len(SHARES)) as pool:
        return sum(pool.map(lambda share: run_share(share, as_root, full), SHARES), Counter())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="run the long variants too")
    parser.add_argument("--as-root", default="", help="a command that gives pytest root")
    parser.add_argument("unit_programs", nargs="+")
    options = parser.parse_args()
    stages = {
        "lint": lint,
        "unit tests": lambda: unit_tests(options.unit_programs, options.full),
        "end-to-end tests": lambda: end_to_end_tests(options.as_root, options.full),
    }
    total: Counter[str] = Counter()
    outcomes = []
    for name, stage in stages.items():
        print(f"== {name}", flush=True)
        began = time.monotonic()
        counts = stage()
        total += counts
        verdict = "FAILED" if counts["failed"] else "ok"
        outcomes.append(f"{name}: {verdict} in {time.monotonic() - began:.0f} s")
    print(*outcomes, sep="\n")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
