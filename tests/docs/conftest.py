import re
import shutil
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

from jointtrack.io.ctc import write_sequence
from jointtrack.pipeline.model import BUNDLED
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.discs import disc_cells, noisy_images
from jointtrack.simulate.particles import Recording, simulate_particles

ROOT = Path(__file__).parents[2]


def pytest_generate_tests(metafunc):
    if "page" in metafunc.fixturenames:
        pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
        metafunc.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture
def blocks(page):
    """A page's fenced blocks: the words after the opening fence, and the text."""
    found = re.findall(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```$", page.read_text(encoding="utf-8"))
    return [(info.split(), text) for info, text in found]


def write(path, image, axes=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        imageio.imwrite(path, image)
    else:
        tifffile.imwrite(path, image, photometric="minisblack", metadata={"axes": axes} if axes else {})


@pytest.fixture(scope="session")
def named_files(scene, data, tmp_path_factory):
    """Tiny simulated files, under the names that the pages use."""
    root, (movie, truth) = tmp_path_factory.mktemp("docs"), scene
    frames, masks = movie.frames, np.stack(list(truth.markers.values()))
    strokes = (1 + (masks > 0)).astype(np.uint8) * (np.arange(masks.shape[1])[:, None] % 8 == 0)
    strokes[np.arange(len(masks)) % 6 > 0] = 0
    stacks = {"movie": frames, "masks": masks, "strokes": strokes}
    stacks |= {"well A1": frames[:4], "phase": frames[:4], "phase_cp_masks": masks[:4]}
    for start, name in enumerate(["A1", "A2", "B1", "B2"]):
        stacks |= {
            f"movies/{name}": frames[start : start + 3],
            f"masks/{name}_cp_masks": masks[start : start + 3],
        }
    stacks |= {f"plate/{name}": frames[:3] for name in ("A1", "A2")}
    for name, stack in stacks.items():
        write(root / f"{name}.tif", stack, "TYX")
    for t in range(3):
        write(root / f"labels/frame{6 * t}.tif", masks[6 * t])
        for name in (f"frames/t{t}", f"wells/A1_t{t}_dapi", f"wells/A1_t{t}_gfp"):
            write(root / f"{name}.tif", frames[t])
        write(root / f"frames/t{t}_cp_masks.png", masks[t].astype(np.uint8))
    shutil.copytree(data / "01_GT", root / "movie_GT")
    (root / "model").mkdir()
    shutil.copy(BUNDLED, root / "model/model.pt")
    for seed, name in enumerate(["01", "02"]):
        write_sequence(
            root / "data/Fluo-N2DL-HeLa", name, *simulate("cells", seed, shape=(64, 64), frames=4, cells=3)
        )

    spots, points = simulate_particles("vesicle", Recording(7, "high", frames=12, shape=(64, 64)))
    write(root / "spots.tif", spots.frames, "TYX")
    points[["frame", "y", "x"]].to_csv(root / "points.csv", index=False)

    rng = np.random.default_rng(0)
    for number, labels in enumerate(disc_cells(5, 32, 10, rng)):
        write(root / f"regions/images/{number}.tif", noisy_images(labels, 0.3, rng))
        write(root / f"regions/masks/{number}.png", labels)
    return root
