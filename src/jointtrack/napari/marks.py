"""The folder that holds a movie's strokes, a file for each painted frame, and its examples."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.marks import read_examples
from jointtrack.io.pins import MOST_IN_A_BLOB
from jointtrack.io.tiff import read_image
from jointtrack.napari.session import write_whole


class Marks:
    """
    Attributes:
        strokes: The painted frames by number, as they are on disk.
        examples: Likewise, with the columns frame, [z], y, x, count and divides.
    """

    def __init__(self, folder: Path, movie: Movie) -> None:
        self.folder, self._table = folder, folder / "examples.csv"
        files = {t: self._file(t) for t in range(len(movie.frames))}
        self.strokes = {t: read_image(file) for t, file in files.items() if file.exists()}
        if any(image.shape != movie.shape for image in self.strokes.values()):
            raise InputError(f"The strokes in {folder} are of another movie. Move that folder away.")
        self.examples = pd.DataFrame(
            columns=["frame", *"zyx"[-len(movie.shape) :], "count", "divides"], dtype=float
        )
        if self._table.exists():
            self.examples = read_examples(self._table, movie, MOST_IN_A_BLOB)

    def _file(self, t: int) -> Path:
        return self.folder / f"strokes{t:03}.tif"

    def keep_strokes(self, frames: dict[int, np.ndarray]) -> bool:
        """Whether any of these frames has changed."""
        changed = {t: image for t, image in frames.items() if np.any(image != self.strokes.get(t, 0))}
        for t, image in changed.items():
            tifffile.imwrite(file := io.BytesIO(), image, photometric="minisblack", compression="zlib")
            self.folder.mkdir(exist_ok=True)
            write_whole(self._file(t), file.getvalue())
            self.strokes = self.strokes | {t: image.copy()}  # a worker may be reading the old dictionary
        return bool(changed)

    def keep_examples(self, examples: pd.DataFrame) -> None:
        self.folder.mkdir(exist_ok=True)
        if len(examples):
            write_whole(self._table, examples.to_csv(index=False, float_format="%g").encode())
        else:
            self._table.unlink(missing_ok=True)
        self.examples = examples
