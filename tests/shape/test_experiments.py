"""Training and segmenting as users do."""

import json
import shlex
import shutil
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jointtrack
from jointtrack import api
from jointtrack.cli.command import main
from jointtrack.config import compose
from jointtrack.shape import ShapePrior
from jointtrack.simulate.discs import disc_cells, noisy_images
from jointtrack.training.shape.examples import Data, Examples, warn_of_background
from jointtrack.training.shape.regions import dice

SMALL = "shape.side=16 shape.field=3 shape.latents=4 shape.atlases=2 shape.inference.sweeps=8"


def chest(rng, shape=(48, 48)):
    """A noisy image of two dark ovals, and a mask of each."""
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) + rng.normal(0, 0.04, (2, 1, 1))
    parts = [np.hypot((y - 0.5) / 0.3, (x - centre) / 0.15) < 1 for centre in (0.28, 0.72)]
    return rng.normal(150 - 60 * sum(parts), 20).clip(0, 255).astype(np.uint8), parts


def train(line, output):
    model = api.train_with(compose("train", line.split(), {"output": output}), started=1e12)
    return model, json.loads((output / "run.json").read_text())


def command(line):
    main(shlex.split(line))


@pytest.fixture(scope="module")
def chests(tmp_path_factory):
    """Laid out as the lungs are."""
    root, rng = tmp_path_factory.mktemp("chests"), np.random.default_rng(0)
    for folder in ("images", "masks/left", "masks/right"):
        (root / folder).mkdir(parents=True)
    for index in range(20):
        image, parts = chest(rng)
        imageio.imwrite(root / f"images/case{index}.IMG.png", image)
        for side, part in zip(("left", "right"), parts, strict=True):
            imageio.imwrite(root / f"masks/{side}/case{index}.gif", 255 * part.astype(np.uint8))
    return root


@pytest.fixture(scope="module")
def trained(chests, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    study = (
        "study.table.fields=[3,5] study.table.atlases=[2] study.network.side=32 study.network.widths=[8,8]"
    )
    train(f"experiment=lungs data.root={chests} steps=40 {SMALL} {study}", output)
    return output


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_lungs_scores_the_masks_that_it_writes_on_unseen_images(trained, chests):
    record = json.loads((trained / "run.json").read_text())
    scores, split = record["scores"], record["training"]
    each = []
    for name in split["test"]:
        wanted = (
            sum(imageio.imread(file, index=0, mode="L") > 0 for file in chests.glob(f"masks/*/{name}.gif"))
            > 0
        )
        found = imageio.imread(trained / f"masks/{name}.png") > 0
        each.append(2 * (found & wanted).sum() / (found.sum() + wanted.sum()))

    assert len(split["test"]) == len(split["train"]) == 10 and not set(split["test"]) & set(split["train"])
    assert scores["Dice model"] == pytest.approx(np.mean(each))
    for row in ("model", "3x3/2, grey", "5x5/2, full", "2 atlases alone, grey", "network of 5 + prior"):
        assert scores[f"Dice {row}"] > scores["Dice mean atlas, no image"] + 0.05


def test_tensorboard_shows_gradient_norms_samples_and_fields(trained):
    tags = EventAccumulator(str(trained / "tensorboard/model")).Reload().Tags()

    assert {"learner/gradient_norm", "naive_bayes/fields"} <= set(tags["scalars"])
    assert set(tags["images"]) == {"samples", "fields"}


@pytest.mark.parametrize("file", ["model.pt", "network.pt"])
def test_segment_takes_a_folder_of_stills_of_several_sizes(trained, file):
    Path("mine").mkdir()
    rng = np.random.default_rng(1)
    stills = {"a b.png": chest(rng, (60, 50)), "scan.tif": chest(rng, (90, 100))}
    imageio.imwrite("mine/a b.png", stills["a b.png"][0])
    tifffile.imwrite("mine/scan.tif", stills["scan.tif"][0].astype(np.uint16) * 200)

    command(f"segment mine -o out --model {trained / file}")

    assert json.loads(Path("out/run.json").read_text())["names"] == ["a b", "scan"]
    for number, (name, (_, parts)) in enumerate(stills.items()):
        mask = tifffile.imread(f"out/mask{number:03}.tif")
        marginals = tifffile.imread(f"out/marginals/marginals{number:03}.tif")
        assert dice(mask, sum(parts), 2) > 0.85
        assert np.array_equal(imageio.imread(f"out/masks/{Path(name).stem}.png"), 255 * mask)
        assert (np.take_along_axis(marginals, mask[None], 0) >= 127).all()
    command(f"segment mine -o out --model {trained / file} overwrite=true")


def test_a_file_a_model_and_a_bare_prior_all_segment_a_movie(trained):
    rng = np.random.default_rng(2)
    images, parts = zip(*(chest(rng) for _ in range(5)), strict=True)
    model = jointtrack.ShapeModel.load(trained)

    from_file, from_model, bare = (jointtrack.segment(images, m) for m in (trained, model, model.prior))

    assert np.array_equal(from_file, from_model) and from_file.shape == (5, 48, 48)
    assert min(dice(found, np.sum(parts, 1), 2) for found in (from_file, bare)) > 0.85


@pytest.mark.parametrize("file", ["model.pt", "network.pt"])
def test_blank_frame_is_background_and_the_others_are_not(trained, file):
    image, parts = chest(np.random.default_rng(4), (50, 70))

    blank, found = jointtrack.segment([np.full_like(image, 77), image], trained / file)

    assert not blank.any() and dice(found, sum(parts), 2) > 0.85


def test_train_command_says_when_nothing_was_scored(chests, capsys):
    command(f"train {chests} -o run experiment=shapes steps=2 data.held_back=0 {SMALL}")

    assert "No image was held back" in capsys.readouterr().out
    assert json.loads(Path("run/run.json").read_text())["training"]["values"] == [0, 255]


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        ([[0, 1], [0, 255], [0, 0]], [[0, 1], [0, 1], [0, 0]]),
        ([[0, 1], [0, 2]], [[0, 1], [0, 2]]),
        ([[0, 1], [1, 255]], [[0, 1], [1, 2]]),
    ],
)
def test_values_of_masks_become_labels_and_binary_ones_agree(stored, wanted):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
        for index, values in enumerate(stored):
            imageio.imwrite(f"{folder}/{index}.png", np.array([values] * 2, np.uint8))

    examples = Examples(Data(".", 0, False, None), seed=0)

    assert [examples.mask(name)[0].tolist() for name in examples.files] == wanted
    assert examples.labels == np.max(wanted) + 1


def test_only_an_inverted_background_gets_a_warning(caplog):
    rng = np.random.default_rng(0)
    ovals = torch.tensor(np.array([sum(chest(rng)[1]) for _ in range(6)]))

    warn_of_background(ovals)
    warn_of_background(1 - ovals)

    assert len(caplog.messages) == 1 and "0 or black" in caplog.messages[0]


def test_chests_share_a_layout(chests):
    assert Examples(Data(str(chests), 0, None, None), seed=0).are_aligned()


def test_a_few_numbered_objects_are_ambiguous():
    for folder in ("images", "masks"):
        Path(folder).mkdir()
        imageio.imwrite(f"{folder}/0.png", np.array([[0, 1, 2, 3]] * 2, np.uint8))

    with pytest.raises(jointtrack.InputError, match=r"data\.binary=true"):
        Examples(Data(".", 0, None, None), seed=0)


def test_model_of_format_1_still_segments():
    image, parts = chest(np.random.default_rng(3))

    found = jointtrack.segment(image, Path(__file__).with_name("format1.pt"))

    assert dice(found[0], sum(parts), 2) > 0.85


def test_steps_make_a_run_repeatable_whether_or_not_it_is_logged(chests, tmp_path):
    line = f"experiment=shapes learner=pcd data.root={chests} steps=4 {SMALL}"

    logged, _ = train(line, tmp_path / "run")
    unlogged = api.train_with(compose("train", line.split()), 0)
    kept, _ = train(f"{line.replace('steps=4', 'learner.steps=0')} init=run seed=1", tmp_path / "again")

    assert torch.equal(logged.prior.fields, unlogged.prior.fields)
    assert torch.equal(logged.prior.fields, kept.prior.fields)


def test_prior_without_atlases_learns_the_size_of_objects_in_images_of_any_size(tmp_path):
    rng = np.random.default_rng(0)
    for folder in ("images", "masks"):
        Path("cells", folder).mkdir(parents=True)
    for side in (80, 96, 112, 128):
        labels = disc_cells(1, side, 20, rng)[0]
        tifffile.imwrite(f"cells/images/{side}.tif", noisy_images(labels, 0.4, rng))
        imageio.imwrite(f"cells/masks/{side}.png", 100 * labels)
    options = "shape.field=11 shape.latents=4 shape.side=32"

    model, record = train(f"experiment=shapes data.root=cells steps=150 {options}", tmp_path / "run")

    assert model.prior.labels == 3 and model.diameter == pytest.approx(20, abs=1)
    assert model.working_shape((400, 200), cell_diameter=40) == (100, 50)
    assert record["scores"]["Dice model"] > 0.7


def test_p9_reports_both_learners_at_their_best_step_size(tmp_path):
    study = "study.rates=[0.01,2] study.repeats=1 study.checkpoints=3 study.sweeps=24"
    line = f"experiment=p9 steps=15 data.factors=[3] data.images=4 data.sweeps=60 shape.side=24 {study}"

    _, record = train(line, tmp_path / "run")

    scores, searched = record["scores"], record["training"]["factor 3"]["mean_kl_by_lr"]
    for name, tried in searched.items():
        assert tried[str(scores[f"factor 3: {name} lr"])] < max(tried.values())
    assert record["training"]["factor 3"]["curves"]["em"][0]["work"][-1] == 5 * 13 * 4 * 24**2 / 1e6
    assert Path("run/figures/kl.png").exists()


def test_cell_shapes_measures_both_learners_and_the_truth(tmp_path):
    line = "experiment=cell_shapes steps=4 data.images=4 shape.side=32 study.samples=2 study.sweeps=4"

    _, record = train(line, tmp_path / "run")

    assert record["scores"]["true round with nucleus"] == 1
    assert record["training"]["steps"] == {"em": 4, "pcd": 4}
    assert Path("run/figures/samples.png").exists()


def test_p9_takes_one_device(tmp_path):
    with pytest.raises(jointtrack.InputError, match="one device"):
        train("experiment=p9 trainer=ddp", tmp_path / "run")


def test_image_past_the_limit_is_refused():
    with pytest.raises(jointtrack.InputError, match="megapixels"):
        jointtrack.segment(np.zeros((1, 2000, 2000), np.uint8), ShapePrior(2, 200, 3))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment gone.png -o deep/new --model {run}", "gone.png"),
        ("segment data/masks -o new --model {run}", "holds no"),
        ("segment data/images -o new --model {run} cell_diameter=9", "no object size"),
        ("segment volume.tif -o new --model {run}", "2D"),
        ("segment volume.tif -o new --model {run} border=1", "border=1"),
        ("track volume.tif -o new --model {run}", "jointtrack segment"),
        ("train data/images -o new experiment=shapes", "images/ and masks/"),
        ("train data -o new experiment=shapes", "no mask for extra.png"),
        ("train numbered -o new experiment=shapes", "data.binary=true"),
        ("train numbered -o new experiment=shapes data.binary=true shape.field=99", "smaller field"),
        ("train numbered -o new experiment=shapes data.binary=true init={run}", "init="),
        ("train numbered -o new experiment=shapes shape.latents=1", "shape.latents=1"),
    ],
)
def test_mistake_gets_one_line_and_changes_no_file(line, cause, trained, chests, snapshot, capsys):
    shutil.copytree(chests, "data")
    shutil.copy("data/images/case0.IMG.png", "data/images/extra.png")
    tifffile.imwrite("volume.tif", np.zeros((2, 5, 8, 8), np.uint8), metadata={"axes": "TZYX"})
    for folder in ("images", "masks"):
        Path("numbered", folder).mkdir(parents=True)
        tifffile.imwrite(f"numbered/{folder}/a.tif", np.arange(-50, 50).clip(0).reshape(10, 10))
    before = snapshot(Path())

    with pytest.raises(SystemExit):
        command(line.format(run=trained))

    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert snapshot(Path()) == before
