"""The guest reports what goes wrong in it, on which the tests that use it rely."""

import pytest

from guest import GuestError


def test_a_script_runs_on_the_other_kernel_and_shares_files(guest, work):
    (work / "question").write_text("ping\n")
    script = "uname -r; cat question >&2; echo pong >answer; sh -c 'exit 3'; echo unreached"
    result = guest.run(script, status=3)
    assert (result.stdout, result.stderr) == (f"{guest.release}\n", "ping\n")
    assert guest.release.startswith(f"{guest.series}.")
    assert (work / "answer").read_text() == "pong\n"
    with pytest.raises(GuestError, match="status 1, not 0"):
        guest.run("false")


@pytest.mark.full
def test_tidying_up_ends_processes_and_resets_the_cpus(guest):
    pid = guest.run("echo 1 >/sys/devices/system/cpu/cpu1/online; sleep infinity & echo $!").stdout
    assert guest.run(f"kill -0 {pid} nproc").stdout == "2\n"
    guest.tidy_up()
    wait = f"while [[ -d /proc/{pid.strip()} ]]; do sleep 0.1; done"
    assert guest.run(f"{wait}; nproc", time_limit=60).stdout == "1\n"


@pytest.mark.full
def test_a_warning_a_panic_and_a_hang_fail_and_lead_to_a_new_boot(new_guest):
    mishaps = {
        "echo '<4>WARNING: planted' >/dev/kmsg": "complained(?s:.*)Console:(?s:.*)WARNING: planted",
        "echo c >/proc/sysrq-trigger": "died(?s:.*)Kernel panic",
        "echo so far; sleep infinity": "no answer within 10 s(?s:.*)\nso far\n",
    }
    with new_guest("6.1") as guest:
        for script, message in mishaps.items():
            guest.run("mkdir /run/first-since-boot")
            with pytest.raises(GuestError, match=message):
                guest.run(script, time_limit=10)


@pytest.mark.full
def test_many_possible_cpus(new_guest):
    with new_guest("6.1", possible_cpus=512) as guest:
        cpus = guest.run("cd /sys/devices/system/cpu; cat possible online").stdout
    assert cpus.split() == ["0-511", "0"]
