import numpy as np
import pytest

from jointtrack.detect.candidates import Origin
from jointtrack.detect.maps import level_of
from jointtrack.detect.partition import partition
from jointtrack.detect.propose import Cuts, Requests, Searches, propose

NO_IDS, NO_VECTORS = np.zeros(0, int), np.zeros((0, 3))
LEFT, RIGHT, LATER = 0, 1, 2


@pytest.fixture
def candidates(discs, ideal_maps, cpu):
    """LEFT and RIGHT in frame 0. In frame 1 RIGHT goes on as LATER, and LEFT is too faint for a blob."""
    labels = np.concatenate([discs((20, 15), (20, 50)), discs((20, 50))])
    maps = ideal_maps(labels)
    maps.foreground[1][labels[0] == 1] = level_of(0.05)
    return partition(maps, 0.5, 20, cpu)


def ask(candidates, cut=None, join=None, search_at=None):
    """Returns the ids of the new candidates."""
    cuts = Cuts(NO_IDS, NO_VECTORS, np.zeros(0))
    searches = Searches(NO_IDS, NO_IDS, NO_VECTORS, candidates.owners(np.arange(3)) >= 0)
    if cut is not None:
        cuts = Cuts(np.array([cut]), np.array([[0, 0, 1.0]]), np.array([0.3]))
    if search_at is not None:
        searches = Searches(np.array([LEFT]), np.array([1]), np.array([[0, *search_at]]), searches.taken)
    known = len(candidates)
    propose(candidates, Requests(cuts, np.array(join or [], int).reshape(-1, 2), searches))
    return list(range(known, len(candidates)))


def test_old_candidates_keep_their_ids_pixels_and_sums(candidates, mask_of):
    masks, sums = [mask_of(candidates, cell) for cell in range(3)], candidates.sums.copy()

    assert len(ask(candidates, cut=RIGHT, join=[LEFT, RIGHT], search_at=(20, 15))) == 4

    assert np.array_equal([mask_of(candidates, cell) for cell in range(3)], masks)
    assert candidates.sums[:3].tobytes() == sums.tobytes()
    assert candidates.count.tolist() == [mask_of(candidates, cell).sum() for cell in range(len(candidates))]


def test_a_cut_puts_the_share_ahead(candidates, mask_of):
    behind, ahead = sorted(ask(candidates, cut=RIGHT), key=lambda cell: candidates.position[cell, -1])

    assert np.array_equal(
        mask_of(candidates, behind) ^ mask_of(candidates, ahead), mask_of(candidates, RIGHT)
    )
    assert candidates.count[ahead] == pytest.approx(0.3 * candidates.count[RIGHT], abs=1)
    assert candidates.origin[ahead] == Origin.CUT


def test_a_join_is_the_union_and_is_made_once(candidates, mask_of):
    (joined,) = ask(candidates, join=[LEFT, RIGHT])

    assert np.array_equal(mask_of(candidates, joined), mask_of(candidates, LEFT) | mask_of(candidates, RIGHT))
    assert ask(candidates, join=[RIGHT, LEFT]) == []


def test_a_search_finds_a_faint_cell(candidates, mask_of):
    (found,) = ask(candidates, search_at=(20, 15))

    assert (candidates.frame[found], candidates.origin[found]) == (1, Origin.FAINT)
    assert np.array_equal(mask_of(candidates, found), mask_of(candidates, LEFT))


@pytest.mark.parametrize("place", [(39, 32), (20, 50), (-50, 0)], ids=["background", "taken", "out of view"])
def test_a_search_invents_nothing(candidates, place):
    assert ask(candidates, search_at=place) == []
