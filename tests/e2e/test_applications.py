"""Real programs, as Debian ships them: optimised and stripped."""

import re

import pytest

from harness import MPIRUN, record, tolerance

pytestmark = pytest.mark.root

LENNARD_JONES_MELT = """
units lj
lattice fcc 0.8442
region box block 0 16 0 16 0 16
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
timer full
run {steps}
"""


@pytest.mark.parametrize("steps", [200, pytest.param(3000, marks=pytest.mark.full)])
@pytest.mark.time_limit(300)
def test_lammps_agrees_with_its_own_timers(out, work, steps):
    (work / "in.lj").write_text(LENNARD_JONES_MELT.format(steps=steps))
    recording = record(out, *MPIRUN["openmpi"], "-n", 2, "lmp", "-in", "in.lj", "-log", "none")
    ranks = recording.ranks()
    assert [(row["rank"], row["lost_samples"]) for row in ranks] == [(0, 0), (1, 0)]
    assert all(row["complete_stacks_pct"] >= 99 for row in ranks), recording.summary()
    assert all(0 < row["mpi_s"] < row["cpu_s"] for row in ranks)

    # The columns: least, mean and most time of a rank, its variation, and the share on a CPU.
    timer = re.search(r"^Pair +\|(.*)", recording.result.stdout, re.M)[1].split("|")
    pair_seconds = 2 * float(timer[1]) * float(timer[4]) / 100
    pair = recording.stacks().matching("^LAMMPS_NS::PairLJCut::compute")
    assert pair.seconds == pytest.approx(pair_seconds, abs=tolerance(pair_seconds))
    assert pair.matching("^LAMMPS_NS::Verlet::run").seconds > 0.97 * pair.seconds
    assert "PairLJCut::compute" in recording.result.stderr
    for folder in out, out / "ranks/0000", out / "ranks/0001":
        assert "PairLJCut::compute" in (folder / "flame.svg").read_text()
