"""rankflame.ko arms fences while it is asked to, and comes and goes without harm."""

import shutil

import pytest

from harness import AS_NOBODY, REPOSITORY, run

ARMED = "cat /sys/module/fence_source/parameters/armed"
UNARMED, ALL_ARMED = "0", "100"


@pytest.fixture
def module(guest):
    return guest.build_modules(REPOSITORY) / "rankflame.ko"


@pytest.fixture
def driver(guest):
    return guest.build_modules(REPOSITORY / "tests/modules/fence_source") / "fence_source.ko"


@pytest.fixture
def both_loaded(guest, module, driver):
    with guest.loaded(driver), guest.loaded(module):
        yield


def test_the_documented_command_builds_it_and_git_ignores_the_products(guest, work):
    for name in "Kbuild", "Makefile", ".gitignore":
        shutil.copy(REPOSITORY / name, work)
    for name in "kmod", "include":
        (work / name).mkdir()
        for source in (REPOSITORY / name).glob("*.[ch]"):
            shutil.copy(source, work / name)
    sources = {str(path.relative_to(work)) for path in work.rglob("*") if path.is_file()}

    result = run("sh", "-c", 'make -C "$0" M=$PWD modules', guest.headers)
    assert "warning" not in result.stderr.lower()
    assert run("modinfo", "-F", "vermagic", "rankflame.ko").stdout.split()[0] == guest.release
    run("git", "init")
    assert set(run("git", "ls-files", "--others", "--exclude-standard").stdout.split()) == sources


def test_it_arms_until_the_last_recording_ends(guest, both_loaded):
    result = guest.run(f"""
        {ARMED}
        exec 3</dev/rankflame; {ARMED}
        exec 4</dev/rankflame; {ARMED}
        exec 3<&-; {ARMED}
        exec 4<&-; {ARMED}
        exec 3</dev/rankflame; {ARMED}
    """)
    assert result.stdout.split() == [UNARMED, *[ALL_ARMED] * 3, UNARMED, ALL_ARMED]


def test_a_holder_keeps_it_loaded_until_it_is_killed(guest, both_loaded):
    result = guest.run(f"""
        exec 3</dev/rankflame
        sleep infinity &
        exec 3<&-
        rmmod rankflame || {ARMED}
        kill -KILL $!; wait
        {ARMED}
        rmmod rankflame
    """)
    assert result.stdout.split() == [ALL_ARMED, UNARMED]
    assert "rankflame is in use" in result.stderr


def test_opening_it_takes_cap_perfmon_and_not_root(guest, both_loaded):
    ask = ["sh", "-c", f"exec 3</dev/rankflame && {ARMED}"]
    refused = guest.run([*AS_NOBODY, *ask], status=2)
    assert "Operation not permitted" in refused.stderr
    perfmon = ["--inh-caps=+perfmon", "--ambient-caps=+perfmon"]
    assert guest.run([*AS_NOBODY, *perfmon, *ask]).stdout.strip() == ALL_ARMED


def test_a_driver_that_comes_and_goes_during_a_recording(guest, module, driver):
    with guest.loaded(module):
        result = guest.run(f"""
            exec 3</dev/rankflame
            for _ in 1 2; do insmod {driver}; {ARMED}; rmmod fence_source; done
        """)
    assert result.stdout.split() == [ALL_ARMED] * 2


def test_it_hooks_the_real_i915_and_lets_it_go(guest, module):
    with guest.loaded(module):
        result = guest.run("""
            [[ ! -d /sys/module/i915 ]] || rmmod i915
            exec 3</dev/rankflame
            cat /dev/rankflame
            modprobe i915; cat /dev/rankflame
            rmmod i915; cat /dev/rankflame
        """)
    assert result.stdout.splitlines() == [f"interface=1 drivers={count}" for count in (0, 1, 0)]


def unload_under_load(guest, module, driver, rounds):
    with guest.loaded(driver, "busy=1"):
        result = guest.run(f"""
            for _ in $(seq {rounds}); do
                insmod {module}
                {ARMED} </dev/rankflame
                rmmod rankflame
                {ARMED}
            done
        """)
    assert result.stdout.split() == [ALL_ARMED, UNARMED] * rounds


def race_with_the_driver(guest, module, driver, rounds):
    with guest.loaded(module):
        result = guest.run(f"""
            while true; do : </dev/rankflame; done &
            for _ in $(seq {rounds}); do
                insmod {driver} busy=1
                {ARMED} </dev/rankflame
                rmmod fence_source
            done
            kill $!; wait
            cat /dev/rankflame
        """)
    assert result.stdout.splitlines() == [*[ALL_ARMED] * rounds, "interface=1 drivers=0"]


@pytest.mark.parametrize("stress", [unload_under_load, race_with_the_driver])
@pytest.mark.full
def test_coming_and_going_under_load(guest, module, driver, stress):
    stress(guest, module, driver, rounds=3)


@pytest.mark.full
def test_coming_and_going_on_two_cpus(guest, new_guest, module, driver):
    with new_guest(guest.series, cpus=2) as two_cpus:
        unload_under_load(two_cpus, module, driver, rounds=20)
        race_with_the_driver(two_cpus, module, driver, rounds=20)
