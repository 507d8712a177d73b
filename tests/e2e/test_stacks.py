"""Stacks are whole and right in code that has no frame pointers."""

import re

import pytest

from harness import WORKLOADS, Stacks, assert_seconds, assert_spinner, record

pytestmark = pytest.mark.root

FRAME_LIMIT = 512
SECONDS = 0.3


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([WORKLOADS / "neighbours"], id="gnu-ld"),
        *(
            pytest.param([WORKLOADS / f"neighbours-{layout}"], id=layout)
            for layout in ["lld", "no-pie", "static", "static-pie"]
        ),
        pytest.param([WORKLOADS / "neighbours-host"], id="library-with-a-base-address"),
        pytest.param(["/lib64/ld-linux-x86-64.so.2", WORKLOADS / "neighbours"], id="by-the-loader"),
    ],
)
def test_segment_layout_does_not_move_samples_to_a_neighbour(out, command):
    stacks = record(out, *command, SECONDS).stacks()
    assert_spinner(stacks, ("main", "choose_function", "function_27"), SECONDS)
    assert {name for name in stacks.names if re.match(r"function_\d", name)} == {"function_27"}


@pytest.mark.parametrize("depth", [100, 200, FRAME_LIMIT - 20])
def test_deep_recursion_reaches_main(out, depth):
    stacks = record(out, WORKLOADS / "recursion", depth, SECONDS).stacks()
    assert_spinner(stacks, ("main", *["descend"] * depth, "bottom_work"), SECONDS)


@pytest.mark.parametrize("depth", [1000, 10_000])
def test_recursion_past_the_limit_keeps_its_leaf_and_is_reported(out, depth):
    recording = record(out, WORKLOADS / "recursion", depth, SECONDS, rate=499)
    stacks = recording.stacks()
    bottom = stacks.through("bottom_work")
    assert_seconds(bottom, SECONDS, rate=499)
    assert bottom.through("descend", "bottom_work").entries == bottom.entries
    assert {frames[:2] for frames, _ in bottom.entries} == {("[truncated]", "descend")}
    (row,) = recording.table("ranks")
    true_share = 100 * stacks.complete().seconds / stacks.seconds
    assert row["complete_stacks_pct"] == pytest.approx(true_share, abs=0.5)
    assert f"deeper than {FRAME_LIMIT} frames" in recording.summary()


def test_frames_of_a_mebibyte_do_not_end_the_walk(out):
    stacks = record(out, WORKLOADS / "recursion-large", 3, SECONDS).stacks()
    assert_spinner(stacks, ("main", "descend", "descend", "descend", "bottom_work"), SECONDS)


def test_threads_that_live_less_than_a_period_are_sampled(out):
    stacks = record(out, WORKLOADS / "short_threads", 2000, 0.0005, rate=499).stacks()
    assert_spinner(stacks, ("brief_thread", "brief_work"), 1.0, rate=499)


def test_a_late_function_gets_its_share_after_very_many_stacks(out):
    rate = 9999
    recording = record(out, WORKLOADS / "random_tree", 3, rate=rate)
    stacks = recording.stacks()
    (row,) = recording.table("ranks")
    assert_spinner(stacks, ("main", "late_work"), 1.0, rate)
    kept_and_lost = Stacks([((), (row["samples"] + row["lost_samples"]) / rate)])
    assert_seconds(kept_and_lost, 3.0, rate)
    leaves = stacks.through("tree_leaf").complete()
    assert len(leaves.entries) > 5000
    for frames, _ in leaves.entries:
        tree = frames[frames.index("walk_tree") + 1 : frames.index("tree_leaf")]
        assert len(tree) == 17 and set(tree) <= {"left", "right"}, frames


class TestSpecialFrames:
    @pytest.fixture(scope="class")
    def recording(self, scratch):
        return record(scratch() / "out", WORKLOADS / "special_frames", SECONDS)

    @pytest.fixture(scope="class")
    def stacks(self, recording):
        return recording.stacks()

    def test_plt(self, stacks):
        assert_spinner(stacks, ("main", "through_plt", "pthread_testcancel@plt"), SECONDS)

    def test_vdso(self, recording, stacks):
        assert_spinner(stacks, ("main", "through_vdso"), SECONDS)
        inside = [row for row in recording.table("functions") if row["module"] == "[vdso]"]
        assert max(row["total_s"] for row in inside) > SECONDS / 3

    def test_kernel_frames_sit_on_their_caller(self, stacks):
        assert_spinner(stacks, ("main", "through_kernel"), SECONDS)
        reading = stacks.through("through_kernel").through("vfs_read_[k]")
        assert reading.seconds > SECONDS / 2, stacks.through("through_kernel")
        for frames, _ in reading.entries:
            in_kernel = [name.endswith("_[k]") for name in frames]
            assert in_kernel == sorted(in_kernel), frames
            assert frames.index("do_syscall_64_[k]") < frames.index("vfs_read_[k]")

    @pytest.mark.parametrize("caller", ["through_signal", "through_signal_stack"])
    def test_a_signal_handler_leads_back_to_what_it_interrupted(self, stacks, caller):
        assert_seconds(stacks.complete().through("main", caller).through("handler_work"), SECONDS)

    def test_a_realigned_frame_of_variable_size(self, stacks):
        assert_spinner(stacks, ("main", "through_realigned_frame", "realigned_work"), SECONDS)
