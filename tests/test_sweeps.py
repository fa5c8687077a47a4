"""Sweeps and batches through Hydra's launchers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hydra import compose, initialize_config_dir

from jointtrack import InputError
from jointtrack.cli import sweeps
from jointtrack.core.paths import CONF

TRACK = Path(__file__).parents[1] / "track.py"


def sweep(folder, *options):
    done = subprocess.run([sys.executable, TRACK, *options], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(folder / "out/scores.csv")


def test_joblib_tracks_a_batch_into_folders_named_after_the_movies(data, tmp_path):
    names = ["a (1), 10µM", "it's"]
    (tmp_path / "masks").mkdir()
    for name in names:
        shutil.copy(data / "movie.tif", tmp_path / f"{name}.tif")
        shutil.copy(data / "masks.tif", tmp_path / f"masks/{name}.tif")
    batch = ["+batch=movies", "movies='*.tif'", "masks='masks/{name}.tif'", "output=out"]

    table = sweep(tmp_path, *batch, "hydra/launcher=parallel", "hydra.launcher.n_jobs=2")

    assert list(table["job"]) == names and list(table["masks"]) == [f"masks/{name}.tif" for name in names]
    assert all((tmp_path / "out" / name / "tracks.csv").exists() for name in names)


def test_submitit_runs_a_sweep_and_the_table_has_its_scores(data, tmp_path):
    given = [f"masks='{data}/masks.tif'", f"truth='{data}/01_GT'", "output=out"]

    table = sweep(tmp_path, "-m", *given, "divisions=true,false", "hydra/launcher=local")

    assert list(table.columns[:3]) == ["job", "divisions", "TRA"] and list(table["divisions"]) == [
        True,
        False,
    ]
    assert table["TRA"][0] == 1 > table["TRA"][1] and (table["seconds"] > 0).all()


def test_the_slurm_config_asks_for_a_gpu_and_requeues():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        launcher = compose("train", ["hydra/launcher=slurm"], return_hydra_config=True).hydra.launcher

    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.gpus_per_node == 1 and launcher.max_num_timeout > 0


@pytest.mark.parametrize(("visible", "expected"), [(None, "012010"), ("4,6,7", "467464")])
def test_processes_take_the_gpus_in_turn(visible, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setattr(sweeps, "_held", [])

    def new_process():
        """Of submitit's local executor, which hides the GPUs."""
        environment = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            sweeps.note_visible_gpus()
            environment |= {"CUDA_VISIBLE_DEVICES": "", "SUBMITIT_EXECUTOR": "local"}
            sweeps.restore_visible_gpus()
            sweeps.take_gpu.cache_clear()
            sweeps.take_gpu(tmp_path)
            sweeps.take_gpu(tmp_path)  # its next job
        return environment["CUDA_VISIBLE_DEVICES"]

    taken = [new_process() for _ in range(5)]
    sweeps._held[0].release()  # the first process ends

    assert "".join([*taken, new_process()]) == expected


@pytest.mark.parametrize(
    ("names", "cause"), [([], "No movie"), (["a.tif", "A.tiff"], "same name"), (["${x}.tif"], "formula")]
)
def test_a_batch_that_cannot_work_is_refused(names, cause, tmp_path):
    for name in names:
        (tmp_path / name).touch()

    with pytest.raises(InputError, match=cause):
        sweeps.movies(tmp_path / "*")
