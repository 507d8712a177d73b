"""Start a job that waits at a gate, attach to it, and only then let it work."""

from pathlib import Path

from harness import RANKFLAME, RATE, Recording, finish, start

GATE = "gate"

# The same steps for scripts, which run in a guest or a PID namespace of their own.
SHELL_FUNCTIONS = f"""
export GATE=$PWD/{GATE}
await() {{ until "$@"; do sleep 0.1; done; }}
has_lines() {{ [ "$(grep -c waiting "$2" 2>/dev/null)" = "$1" ]; }}
has_attached() {{ kill -0 $recorder || {{ cat said; exit 1; }}; grep -qs 'attached to' said; }}
attach() {{ rm -f said; "$RANKFLAME" record "$@" 2>said & recorder=$!; await has_attached; }}
detach() {{ kill -INT $recorder; wait $recorder; }}
"""


def start_at_gate(*command, waiters=1, env=None, **options):
    """Returns once that many of the job's processes wait."""
    job = start(*command, env={"GATE": Path(GATE).absolute()} | (env or {}), **options)
    for _ in range(waiters):
        assert job.stdout.readline() == "waiting\n"
    return job


def open_gate():
    Path(GATE).touch()


def attach(directory, *options, prefix=(), program=RANKFLAME, **start_options):
    """Returns once it samples. What it said then is its attribute `greeting`."""
    line = [*prefix, program, "record", "-o", directory, "-F", RATE, *options]
    recorder = start(*line, **start_options)
    recorder.greeting = recorder.stderr.readline()
    assert recorder.greeting.startswith("rankflame: attached to "), recorder.greeting
    return recorder


def record_to_end(directory, *options, **attach_options):
    """Attaches, opens the gate, and waits until the recording ends by itself."""
    recorder = attach(directory, *options, **attach_options)
    open_gate()
    return Recording(directory, finish(recorder))
