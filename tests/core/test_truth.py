import numpy as np

from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import LazyFrames, Truth


def test_window_renumbers_frames_and_reads_only_what_is_asked_for():
    read = []

    def load(frame):
        read.append(frame)
        return np.full((2, 2), frame)

    lineage = Lineage.from_ctc_rows(np.array([[1, 0, 2, 0], [2, 3, 5, 1], [3, 3, 3, 1]]))
    truth = Truth(lineage, LazyFrames(range(6), load), LazyFrames([0, 4], load), {})

    window = truth.window(range(3, 5))

    assert window.lineage.ctc_rows().tolist() == [[2, 0, 1, 0], [3, 0, 0, 0]]
    assert (list(window.markers), list(window.gold), list(window.silver)) == ([0, 1], [1], [])
    assert window.gold[1][0, 0] == 4
    assert read == [4]
