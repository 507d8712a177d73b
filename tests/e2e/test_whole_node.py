"""--all, cgroups and CPUs that come and go: in a guest, where the whole node is ours."""

import pytest

from attaching import SHELL_FUNCTIONS
from harness import MPIRUN, SPINNER, WORKLOADS, Recording, assert_one_line, assert_spinner

# An emulated CPU is slow enough for a higher rate to take most of it.
RATE = 199
SECONDS = 0.7
FIRST = WORKLOADS / "spinner-first"
SECOND = WORKLOADS / "spinner-second"
DAEMON, NOBODY = 1, 65534
SLURM_2 = "/sys/fs/cgroup/system.slice/slurmstepd.scope"


def run_script(guest, script):
    return guest.run(SHELL_FUNCTIONS + script, time_limit=1200)


def as_user(uid):
    return f"setpriv --reuid={uid} --regid={uid} --clear-groups"


def test_two_jobs_of_two_users(guest, out, public_build):
    mpirun, programs = " ".join(MPIRUN["mpich"]), public_build / "workloads"
    run_script(
        guest,
        f"""
        SLURM_JOB_ID=11 {as_user(DAEMON)} {mpirun} -n 2 {programs}/spinner-first {SECONDS} >log &
        first=$!
        await has_lines 2 log
        attach -o out --all
        touch $GATE
        SLURM_JOB_ID=12 {as_user(NOBODY)} {mpirun} -n 1 sleep 600 \\
            : -n 1 {programs}/spinner-second {SECONDS} touch done >/dev/null 2>&1 &
        wait $first
        await test -e done
        detach""",
    )
    recording = Recording(out)
    jobs = {row["job"]: row for row in recording.table("jobs")}
    assert [(jobs[job]["user"], jobs[job]["ranks"]) for job in ("11", "12")] == [
        ("daemon", 2),
        ("nobody", 2),
    ]
    assert jobs["11"]["end"] and not jobs["12"]["end"]
    for selection in ("--job", 11), ("--user", "daemon"):
        stacks = recording.stacks(*selection)
        assert_spinner(stacks, ("main", "first_work"), 2 * SECONDS, RATE)
        assert "second_work" not in stacks.names
    stacks = recording.stacks("--user", "nobody")
    assert_spinner(stacks, ("main", "second_work"), SECONDS, RATE)
    assert "first_work" not in stacks.names
    names = {name for (name,) in recording.sql("SELECT name FROM processes")}
    assert "kthreadd" in names and "rankflame" not in names


@pytest.mark.parametrize("count", [40, pytest.param(300, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "step",
    [
        pytest.param("mount/app 0.03", id="one-file"),
        pytest.param(
            "cp mount/app mount/$i; mount/$i 0.03; rm mount/$i",
            id="deleted",
            marks=pytest.mark.full,
        ),
    ],
)
def test_short_lived_processes_and_an_unmount(guest, out, step, count):
    run_script(
        guest,
        f"""
        mkdir mount; mount -t tmpfs none mount; cp {SPINNER} mount/app; touch $GATE
        attach -o out --all --no-memory
        for i in $(seq {count}); do {step}; done
        umount mount
        detach""",
    )
    assert_spinner(Recording(out).stacks(), ("main", "plain_work"), 0.03 * count, RATE)


@pytest.mark.parametrize("version", [2, pytest.param(1, marks=pytest.mark.full)])
def test_a_cgroup_with_what_joins_it_later(guest, out, work, version):
    root = "/sys/fs/cgroup" if version == 2 else work / "hierarchy"
    mount = f"mkdir {root}; mount -t cgroup -o none,name=test none {root}" if version == 1 else ""
    run_script(
        guest,
        f"""
        {mount}
        mkdir -p {root}/ours/below
        inside() {{ echo $BASHPID >{root}/$1/cgroup.procs; exec "${{@:2}}"; }}
        inside ours/below {FIRST} {SECONDS} >>log &
        {SECOND} {SECONDS} >>log & moved=$!
        {WORKLOADS}/lost_leader {SECONDS} >>log &
        await has_lines 3 log
        attach -o out --cgroup {"/ours" if version == 2 else f"{root}/ours"}
        echo $moved >{root}/ours/cgroup.procs
        for i in $(seq {20 if version == 2 else 0}); do (GATE=/ inside ours {SPINNER} 0.03); done
        sleep 3
        touch $GATE
        wait
        rmdir {root}/ours/below {root}/ours
        {f"umount {root}" if mount else ""}""",
    )
    stacks = Recording(out).stacks()
    assert_spinner(stacks, ("main", "first_work"), SECONDS, RATE)
    assert_spinner(stacks, ("main", "second_work"), SECONDS, RATE)
    if version == 2:
        assert_spinner(stacks, ("main", "plain_work"), 0.6, RATE)
    assert "survivor_work" not in stacks.names


def test_a_job_that_only_its_cgroup_names_under_a_low_descriptor_limit(guest, out):
    run_script(
        guest,
        f"""
        inside() {{
            mkdir -p {SLURM_2}/$1; echo $BASHPID >{SLURM_2}/$1/cgroup.procs; exec "${{@:2}}"
        }}
        inside job_81/step_extern {FIRST} {SECONDS} >>log &
        inside job_812/step_extern {SECOND} {SECONDS} >>log &
        await has_lines 2 log
        ulimit -n 16 # which root can raise
        attach -o out --job 81
        touch $GATE
        wait
        find /sys/fs/cgroup/system.slice -type d -delete""",
    )
    recording = Recording(out)
    assert [row["job"] for row in recording.table("jobs")] == ["81"]
    assert_spinner(recording.stacks(), ("main", "first_work"), SECONDS, RATE)


def test_cpus_that_are_offline_and_come_back(guest, out):
    run_script(
        guest,
        f"""
        set_cpu_1() {{ echo $1 >/sys/devices/system/cpu/cpu1/online; }}
        events() {{ ls -l /proc/$(pgrep -x rf-collector)/fd | grep -c perf_event; }}
        has_more_events() {{ (($(events) > before)); }}
        set_cpu_1 1; taskset -c 1 true; set_cpu_1 0
        attach -o out --pid $$
        touch $GATE
        {SPINNER} {SECONDS}
        before=$(events); set_cpu_1 1; await has_more_events; sleep 2
        taskset -c 1 {FIRST} {SECONDS}
        set_cpu_1 0; set_cpu_1 1; sleep 4
        taskset -c 1 {SECOND} {SECONDS}
        detach""",
    )
    recording = Recording(out)
    for name in "plain_work", "first_work", "second_work":
        assert_spinner(recording.stacks(), ("main", name), SECONDS, RATE)
    assert "came online" in recording.summary()


def test_all_is_refused_to_a_user(guest, out, public_build):
    result = guest.run(
        f"{as_user(NOBODY)} {public_build}/rankflame record -o out --all", status=125
    )
    assert_one_line(result, "every user's processes", "sudo")
    assert not out.exists()


@pytest.mark.full
def test_512_possible_cpus_and_one_in_a_second_ring(new_guest, out):
    with new_guest("6.1", cpus=34, possible_cpus=512) as guest:
        run_script(
            guest,
            f"""
            grep -qx 0-511 /sys/devices/system/cpu/possible
            ulimit -n 32
            taskset -c 33 {FIRST} {SECONDS} >log &
            await has_lines 1 log
            attach -o out --pid $!
            touch $GATE
            wait $recorder""",
        )
    assert_spinner(Recording(out).stacks(), ("main", "first_work"), SECONDS, RATE)


@pytest.mark.full
@pytest.mark.time_limit(1200)
def test_descriptors_level_off_while_programs_come_and_go(guest, out):
    result = run_script(
        guest,
        f"""
        mkdir mount; mount -t tmpfs none mount; touch $GATE
        {FIRST} 6000 &
        ulimit -n 1024
        attach -o out -F 19 --all --no-memory
        collector=$(cat /proc/$recorder/task/*/children)
        for round in 1 2 3; do
            for i in $(seq 200); do cp /bin/true mount/$i; mount/$i; rm mount/$i; done
            sleep 5; ls /proc/${{collector% }}/fd | wc -l
        done
        umount mount
        detach""",
    )
    first, *later = map(int, result.stdout.split())
    # A slow guest may still be reading one round's programs. A leak would show in both.
    assert min(later) <= first + 8
    assert Recording(out).stacks().through("main", "first_work").seconds > 5
