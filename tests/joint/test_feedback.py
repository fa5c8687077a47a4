import numpy as np
import pytest

from jointtrack.api import joint
from jointtrack.config import compose
from jointtrack.core.movie import Movie
from jointtrack.detect.given import given_candidates
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking


@pytest.fixture
def doubts_about(cpu):
    """What the tracker would ask about given masks, and the frame of each candidate."""

    def doubts_about(masks, **options):
        settings = joint.check_tracking(compose("track", values={"tracker": options}))
        tracking = Tracking(Model.load(BUNDLED), settings, cpu, Recorder())
        tracker = tracking.tracker(given_candidates(Movie(masks), None, cpu)[0], feedback=False)
        return tracker.doubts(tracker.find_mode().state, np.zeros(0, int)), tracker.candidates.frame

    return doubts_about


@pytest.mark.parametrize("frames", [0, 3])
def test_a_mother_is_doubted_for_some_frames_before_she_divides(scene, doubts_about, frames):
    truth = scene[1]
    (last,) = truth.lineage.frame[truth.lineage.is_division()]

    found, frame = doubts_about(np.stack(list(truth.gold.values())), parting_frames=frames)

    grounds = frame[found.by_kind()["parting"]]
    assert grounds.tolist() == [[t, last + 1, last + 1] for t in range(last + 1 - frames, last + 1)]


@pytest.mark.parametrize(("others", "sought"), [(slice(None), [0, 5, 6]), (slice(0), [])])
def test_a_cell_is_sought_just_beyond_its_track_unless_the_field_is_empty(others, sought, doubts_about):
    masks = np.zeros((9, 60, 160), np.uint16)
    masks[1:5, 20:40, 20:40], masks[others, 20:40, 120:140] = 1, 2

    found, _ = doubts_about(masks, search_frames=2)

    assert sorted(found.requests.searches.frame) == sought
