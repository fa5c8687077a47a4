import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jointtrack.analysis.measures import generations, motion
from jointtrack.analysis.sampled import sample_tables
from jointtrack.analysis.summary import Summary
from jointtrack.analysis.units import Units
from jointtrack.core.lineage import Lineage
from jointtrack.core.sample import Sample

UNITS = Units.of_cells(2, (0.5, 0.5), 120)
FRAMES = np.arange(7)


def table_of(*tracks):
    """Each track is its mother, its first frame and its positions along x."""
    rows = [
        (track, first + step, 50.0, float(x), parent)
        for track, (parent, first, path) in enumerate(tracks, 1)
        for step, x in enumerate(path)
    ]
    table = pd.DataFrame(rows, columns=["track_id", "frame", "y", "x", "parent_id"])
    table = table.assign(lineage_id=1, interpolated=False, p_object=1.0, p_link=1.0, area_px=100)
    moved = motion(table.track_id.to_numpy(), table[["y", "x"]].to_numpy(), np.zeros(len(table), bool), UNITS)
    return table.assign(**moved)


def sample_of(*cells):
    """Each cell is its frame, x, size and predecessor."""
    frame, x, size, predecessor = np.array(cells).T
    position = np.column_stack([np.full(len(x), 50.0), x])
    return Sample.of(
        Lineage(frame, frame, predecessor), position, 1.0 * size, np.tile(np.eye(2), (len(x), 1, 1))
    )


def test_only_a_track_from_division_to_division_has_a_cycle_length():
    table = table_of((0, 0, [50, 52]), (1, 2, [40, 46, 43]), (1, 2, [60]), (2, 5, [38]), (2, 5, [48]))

    summary = Summary(table, UNITS, FRAMES)

    tracks, daughter = summary.tracks, summary.tracks.iloc[1]
    assert tracks.generation.tolist() == [0, 1, 1, 2, 2]
    assert tracks.divides.tolist() == [True, True, False, False, False]
    assert tracks.whole_cycle.tolist() == tracks.cycle_length_min.notna().tolist() == [0, 1, 0, 0, 0]
    assert (daughter.cycle_length_frames, daughter.cycle_length_min, daughter.duration_min) == (3, 6, 4)
    assert (daughter.displacement_um, daughter.path_length_um) == (1.5, 4.5)
    assert daughter.mean_speed_um_per_min == 4.5 / 4  # the jump from the mother is no step
    assert summary.frames["count"].tolist() == [1, 1, 2, 1, 1, 2, 0]
    assert summary.frames.divisions.tolist() == [0, 1, 0, 0, 1, 0, 0]
    assert summary.frames.count_low.isna().all() and tracks.mean_area_px_high.isna().all()


def test_generation_counts_a_long_line_of_mothers():
    track = np.arange(1, 40)

    assert generations(track, track - 1).tolist() == list(range(39))


def test_interval_is_the_samples_spread_around_the_reported_mean():
    table = table_of((0, 0, [20, 22]), (0, 0, [70, 70]))
    steady, in_border = [(0, 70, 90, -1), (1, 70, 90, 0)], (1, 1, 20, -1)
    samples = [
        sample_of(*steady, (0, 20, size, -1), (1, 22, size, 2), *more)
        for size, more in [(80, []), (83, [in_border]), (76, [(1, 45, 80, -1)])]
    ]

    summary = Summary(table, UNITS, FRAMES, sample_tables(samples, table, UNITS, (100, 100), border=10))

    t = stats.t.ppf(0.975, 2)
    assert summary.tracks.mean_area_px_high.tolist() == pytest.approx([100 + t * np.sqrt(25 / 2), 100])
    assert summary.tracks.mean_speed_um_per_min_low.tolist() == [0.5, 0]
    assert summary.frames.count_high[:3].tolist() == pytest.approx([2, 2 + t * np.sqrt(1 / 2), 0])
