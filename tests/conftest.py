import pytest
import tifffile
import torch

from jointtrack.io.ctc import write_sequence
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.cells import simulate


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def cpu():
    return Launcher(torch.device("cpu"))


@pytest.fixture(scope="session")
def scene():
    """14 frames of 96 × 96 and their truth: two cells drift by, and a third divides."""
    return simulate("dividing_cell")


@pytest.fixture(scope="session")
def data(scene, tmp_path_factory):
    """A folder with the scene as `01`, `01_GT`, `movie.tif` and `masks.tif`. Tests only read it."""
    root, (movie, truth) = tmp_path_factory.mktemp("data"), scene
    write_sequence(root, "01", movie, truth)
    for name, frames in [("movie", movie.frames), ("masks", list(truth.markers.values()))]:
        tifffile.imwrite(root / f"{name}.tif", frames, metadata={"axes": "TYX"})
    return root


@pytest.fixture(scope="session")
def snapshot():
    """Everything under a folder: the bytes of each file, and None for each folder."""
    return lambda root: {
        path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
    }
