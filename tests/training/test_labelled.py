"""Training from a few partly labelled frames."""

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import torch

import jointtrack
from jointtrack.cli.command import main
from jointtrack.core.geometry import nearest_resize
from jointtrack.io.labelled import read_labelled
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.simulate.cells import simulate
from jointtrack.training.nuclei import nuclei_sequences
from jointtrack.training.targets import KNOWN, examples


def dark_cells(seed):
    movie, truth = simulate("cells", seed, shape=(160, 160), cells=14, frames=8, fade_rate=0)
    return 1000 - movie.frames, truth


def test_a_third_of_the_cells_in_three_frames_teach_a_look_that_the_bundled_model_refuses():
    (frames, truth), (other, its_truth) = dark_cells(0), dark_cells(1)
    labels = {t: truth.markers[t] * (truth.markers[t] % 3 == 0) for t in (0, 3, 7)}

    model = jointtrack.train(frames, labels=labels, steps=160)

    assert jointtrack.track(other, model, truth=its_truth).scores["TRA"] > 0.9


def test_only_a_lineage_moves_the_links(data, scene, tmp_path):
    (tmp_path / "labels").mkdir()
    for t in (2, 3, 4):
        tifffile.imwrite(tmp_path / "labels" / f"frame {t}.tif", scene[1].markers[t])
    start, moved = Model.load(BUNDLED).potentials.terms["link"].linear.weight, {}
    for lineage in ("false", "true"):
        options = [f"data.lineage={lineage}", "steps=4", "learner.logistic_steps=20"]
        main(
            [
                "train",
                str(data / "01"),
                "--labels",
                str(tmp_path / "labels"),
                "-o",
                str(tmp_path / lineage),
                *options,
            ]
        )
        moved[lineage] = not torch.equal(
            Model.load(tmp_path / lineage).potentials.terms["link"].linear.weight, start
        )

    assert moved == {"false": False, "true": True}


@pytest.mark.parametrize("first", [0, 1])
def test_a_stacks_frames_may_be_counted_from_zero_or_one(first, scene, tmp_path):
    movie, truth = scene
    for t in (2, 9):
        imageio.imwrite(tmp_path / f"A1_t{t + first}_c2_masks.png", truth.markers[t])

    labels = read_labelled(tmp_path, movie, [])

    assert list(labels) == [2, 9] and np.array_equal(labels[9], truth.markers[9])


@pytest.mark.parametrize("name", ["mask310.tif", "t310_c1_cp_masks.tif"])
def test_labels_follow_the_numbers_of_the_movies_files(name, scene, tmp_path):
    movie, truth = scene
    tifffile.imwrite(tmp_path / name, truth.markers[5])

    assert list(read_labelled(tmp_path, movie, [tmp_path / f"t{300 + 2 * t}_c1.tif" for t in range(14)])) == [
        5
    ]


def test_empty_frames_of_a_stack_are_unlabelled(scene):
    movie, truth = scene
    stack = np.stack([mask * (t in (1, 6)) for t, mask in truth.markers.items()])

    assert list(read_labelled(stack, movie, [])) == [1, 6]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones((2, 96, 96), np.uint8), "have 2 frame"),
        ({0: np.eye(50, dtype=np.uint8)}, "have shape"),
        ({0: np.zeros((96, 96), np.uint8)}, "are empty"),
        ({14: np.eye(96, dtype=np.uint8)}, "frames 0 to 13"),
        (None, "movie alone"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, message, scene):
    with pytest.raises(jointtrack.InputError, match=message):
        jointtrack.train(scene[0].frames, labels=labels, steps=1)


def test_fluorescent_stills_are_scaled_to_one_size_and_others_left_out(tmp_path):
    movie, truth = simulate("cells", 0, frames=1, diameter=40, cells=6)
    grey = (movie.frames[0] // 2).clip(0, 255).astype(np.uint8)
    for name, image in [("a", grey), ("b", 255 - grey)]:
        for part in ("images", "masks"):
            (tmp_path / name / part).mkdir(parents=True)
        imageio.imwrite(tmp_path / name / "images" / f"{name}.png", image)
        for label in np.unique(truth.markers[0])[1:]:
            imageio.imwrite(tmp_path / name / "masks" / f"{label}.png", truth.markers[0] == label)

    (sequence,) = nuclei_sequences(tmp_path, 0)

    assert np.median(sequence.diameters(0)) == pytest.approx(20, rel=0.05)
    last = sequence.movie.frames[-1]
    assert last[sequence.outlines(5) > 0].mean() > last[sequence.outlines(5) == 0].mean() + 30


def test_cells_left_out_are_not_taught_as_background_even_where_they_touch_a_label(monkeypatch):
    movie, truth = simulate("cells", 0, shape=(200, 200), cells=20, diameter=30, frames=3, adhesion=0.5)
    cells, taught = truth.markers[2], []

    def teach(detector, run, _):
        taught.extend(examples(run.sequences[0], [2], detector.settings, run.device))
        return 0

    monkeypatch.setattr("jointtrack.training.labelled.train_detector", teach)
    jointtrack.train(movie, labels={2: cells * (cells % 2)}, steps=4)

    known = taught[-1][KNOWN].numpy()
    assert known[nearest_resize((cells > 0) & (cells % 2 == 0), known.shape)].mean() < 0.2
