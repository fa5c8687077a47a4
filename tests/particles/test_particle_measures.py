import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

from jointtrack.analysis.diffusion import diffusion
from jointtrack.analysis.particle_scores import particle_scores
from jointtrack.simulate.particles import BACKGROUND, Recording, simulate_particles


def tracks(*rows):
    return pd.DataFrame(rows, columns=["track_id", "frame", "y", "x"])


def test_measures_match_a_case_worked_by_hand():
    truth = tracks(*[(1, t, 0, 0) for t in range(4)], (2, 0, 50, 50), (2, 1, 50, 50))
    # Errors of 0, 3 and 7, a frame missed and a frame too many; then a false track of two points.
    found = tracks((7, 0, 0, 0), (7, 1, 3, 0), (7, 2, 0, 7), (7, 4, 0, 0), (8, 0, 90, 90), (8, 1, 90, 90))

    scores = particle_scores(found, truth)

    paired, nothing = (0 + 3 + 5 + 5 + 5) + 2 * 5, 6 * 5
    assert scores == pytest.approx(
        {
            "alpha": 1 - paired / nothing,
            "beta": (nothing - paired) / (nothing + 2 * 5),
            "JSC": 2 / (2 + 4 + 4),
            "JSC_theta": 1 / 3,
            "RMSE": (9 / 2) ** 0.5,
        }
    )


def test_finding_nothing_scores_zero():
    scores = particle_scores(tracks(), tracks((1, 0, 0, 0)))

    assert [scores[name] for name in ("alpha", "beta", "JSC", "JSC_theta")] == [0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_alpha_is_that_of_the_best_pairing_by_the_definition(seed):
    rng = np.random.default_rng(seed)
    true, found = rng.uniform(0, 6, (2, 7, 8, 2))
    true[rng.random((7, 8)) < 0.3] = found[rng.random((7, 8)) < 0.2] = np.nan
    offered = np.concatenate([found, np.full_like(found, np.nan)])
    cost = np.fmin(np.linalg.norm(true[:, None] - offered, axis=3), 5)
    cost = (cost * ~(np.isnan(true[:, None, :, 0]) & np.isnan(offered[..., 0]))).sum(axis=2)
    tables = [tracks(*((i, t, *p[i, t]) for i, t in np.ndindex(7, 8))).dropna() for p in (found, true)]

    expected = 1 - cost[linear_sum_assignment(cost)].sum() / (5 * len(tables[1]))

    assert particle_scores(*tables)["alpha"] == pytest.approx(expected)


def walk(rng, particles, frames, noise=0.6, drift=(0.8, -0.3)):
    """With D = 0.5."""
    position = rng.normal(drift, 1, (particles, frames, 2)).cumsum(axis=1)
    position += rng.normal(0, 0.5, (frames, 2)).cumsum(axis=0) + rng.normal(0, noise, position.shape)
    track, frame = np.divmod(np.arange(particles * frames), frames)
    return track, frame, position.reshape(-1, 2)


@pytest.mark.parametrize(("particles", "frames"), [(60, 30), (4, 400)])
def test_interval_covers_the_coefficient_despite_drift_and_noise(particles, frames):
    rng, measured = np.random.default_rng(0), np.ones(particles * frames, bool)

    fits = [diffusion(*walk(rng, particles, frames), measured) for _ in range(60)]

    assert np.mean([fit.coefficient for fit in fits]) == pytest.approx(0.5, rel=0.03)
    assert np.mean([fit.noise for fit in fits]) == pytest.approx(0.36, rel=0.1)
    assert np.mean([fit.low < 0.5 < fit.high for fit in fits]) > 0.85
    assert np.mean([fit.high - fit.low for fit in fits]) < 6 * np.std([fit.coefficient for fit in fits])


def test_particles_that_stand_still_have_no_negative_coefficient():
    track, frame = np.divmod(np.arange(200), 20)
    jitters = np.random.default_rng(0).normal(size=(6, 200, 2))

    fits = [diffusion(track, frame, jitter, np.ones(200, bool)) for jitter in jitters]

    assert min(fit.coefficient for fit in fits) == min(fit.low for fit in fits) == 0
    assert all(fit.low <= fit.coefficient <= fit.high < 0.1 for fit in fits)


def test_bridged_points_are_left_out_and_a_lag_without_pairs_is_empty():
    position = np.array([[0, 0], [50, 50], [0, 3], [50, 50], [0, 0]], float)

    found = diffusion(np.ones(5, int), np.arange(5), position, np.arange(5) % 2 == 0).msd

    assert found["pairs"].tolist() == [0, 2, 0, 1]
    np.testing.assert_array_equal(found["msd"], [np.nan, 9, np.nan, 0])


@pytest.mark.parametrize(
    ("scenario", "count", "step"),
    [("vesicle", 102, 1.99 * 2**0.5), ("receptor", 79, 2.9), ("microtubule", 60, 5.6)],
)
def test_simulated_tracks_have_the_stated_statistics(scenario, count, step):
    _, truth = simulate_particles(scenario, Recording(frames=30, shape=(400, 400)))

    steps = truth.groupby("track_id")[["frame", "y", "x"]].diff().dropna()
    assert len(truth) / 30 == pytest.approx(count * (400 / 512) ** 2, rel=0.2)
    assert np.sqrt((steps["y"] ** 2 + steps["x"] ** 2).mean()) == pytest.approx(step, rel=0.12)
    assert (steps["frame"] == 1).all() and truth["track_id"].value_counts().min() == 4


def test_simulated_spots_have_the_stated_snr():
    movie, truth = simulate_particles("vesicle", Recording(snr=7, frames=40, shape=(256, 256)))

    central = truth[((truth[["y", "x"]] - truth[["y", "x"]].round()).abs() < 0.25).all(axis=1)]
    peak = np.median(movie.frames[tuple(central[["frame", "y", "x"]].round().astype(int).to_numpy().T)])
    assert (peak - BACKGROUND) / peak**0.5 == pytest.approx(7, rel=0.04)
    assert np.median(movie.frames) == BACKGROUND
