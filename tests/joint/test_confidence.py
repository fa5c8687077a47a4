import numpy as np
import pytest
from scipy import stats

import jointtrack
from jointtrack.analysis.scores import verdicts
from jointtrack.joint.confidence import PROBABILITIES
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.simulate.cells import simulate


@pytest.fixture(scope="module")
def movies():
    return [simulate("varied", seed) for seed in range(4)]


def doubts(movies, model):
    """For every object: the chance given that it is wrong, and whether it is."""
    parts = []
    for movie, truth in movies:
        result = jointtrack.track(movie, model)
        table = result.table.set_index(["frame", "label"]).sort_index()
        chance = table["p_object"].loc[list(zip(result.lineage.frame, result.lineage.label, strict=True))]
        parts.append([1 - chance, 1 - verdicts(result.masks, result.lineage, truth)["p_object"]])
    return np.hstack(parts)


def test_wrong_objects_are_counted_and_ranked_better_than_by_raw_frequencies(movies):
    raw = Model.load(BUNDLED)
    raw.confidence = None

    def area_under_curve(chance, is_wrong):
        wrong, right = chance[is_wrong == 1], chance[is_wrong == 0]
        return stats.mannwhitneyu(wrong, right).statistic / len(wrong) / len(right)

    chance, is_wrong = doubts(movies, None)

    assert is_wrong.sum() >= 10 and 0.5 < chance.sum() / is_wrong.sum() < 2
    assert area_under_curve(chance, is_wrong) > max(0.85, area_under_curve(*doubts(movies, raw)))


def test_given_masks_get_probabilities_without_any_maps(movies):
    truth = movies[0][1]

    table = jointtrack.track(None, masks=np.stack(list(truth.gold.values()))).table.query("not interpolated")

    chances = table[list(PROBABILITIES)]
    assert chances[["p_object", "p_division"]].notna().all(axis=None)
    assert 0.9 < chances["p_object"].mean() < 1 and 0.99 < chances["p_link"].mean() < 1
    assert 0.5 < chances["p_division"].sum() / truth.lineage.is_division().sum() < 2
