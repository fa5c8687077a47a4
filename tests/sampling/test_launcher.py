import numpy as np

from jointtrack.sampling.kernel import Launcher


def test_a_held_array_and_its_parts_are_sent_only_once(cpu, monkeypatch):
    movie, sent = np.arange(60, dtype=np.int16).reshape(5, 3, 4), []
    monkeypatch.setattr(Launcher, "send", lambda _, array: sent.append(array.size) or array.copy())

    launcher = cpu.holding([movie])

    for part in (movie, movie[2:4], movie.reshape(-1, 4), movie[:, 1]):
        np.testing.assert_array_equal(launcher.put(part), part, strict=True)
    assert sent == [60, 20]  # the last is no run of the held array
