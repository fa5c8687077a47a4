"""Correcting one result folder, which itself never changes. Pins and the corrected result lie beside it."""

from collections import deque
from pathlib import Path
from typing import Any

import pandas as pd

import jointtrack
from jointtrack.io.pins import read_pins
from jointtrack.pipeline.layers import LayerData, layer_data

SESSION, OWNER = "jointtrack", "tracks of"  # its keys in the metadata of the masks' layer, and of the tracks'
_REMEMBERED = 2  # results, each with all its masks; undoing more solves again from the folder's


def write_whole(path: Path, data: bytes) -> None:
    """A crash leaves the old file or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


class Session:
    """
    Attributes:
        pins: Those that were made here, in this sitting or an earlier one.
        result: The folder's, with these pins.
    """

    def __init__(self, folder: Path) -> None:
        self.pin_file = folder.with_name(f"{folder.name}.pins.csv")
        self.output = folder.with_name(f"{folder.name}-corrected")
        self._original = jointtrack.load(folder)
        self.pins = read_pins(self.pin_file if self.pin_file.exists() else [], self._original.masks.shape)
        self.result = self._original.corrected(self.pin_file) if len(self.pins) else self._original
        self._lengths: list[int] = []  # of `pins`, before each step
        self._results: deque[Any] = deque(maxlen=_REMEMBERED)

    def layers(self) -> list[LayerData]:
        """Without the movie they are in pixels, so that they fit it if it is opened by itself."""
        result = self.result
        layers = layer_data(result.table, None, result.movie, result.masks)
        for _, attributes, kind in layers:
            if kind != "image":
                attributes["metadata"] = {SESSION if kind == "labels" else OWNER: self}
        return layers

    def add(self, pins: list[dict[str, Any]]) -> None:
        """One step. The pins are on disk before the tracker runs, and go again if they cannot hold."""
        earlier = self.pins
        self._keep(pd.concat([earlier, read_pins(pins, self.result.masks.shape)]))
        try:
            corrected = self.result.corrected(self.pin_file)
        except Exception:
            self._keep(earlier)
            raise
        self._lengths.append(len(earlier))
        self._results.append(self.result)
        self.result = corrected

    def undo(self) -> None:
        """Take back the last step, or the last pin of an earlier sitting."""
        self._keep(self.pins[: self._lengths[-1] if self._lengths else -1])
        del self._lengths[-1:]
        if self._results:
            self.result = self._results.pop()
        else:
            self.result = self._original.corrected(self.pins) if len(self.pins) else self._original

    def _keep(self, pins: pd.DataFrame) -> None:
        write_whole(self.pin_file, pins.to_csv(index=False).encode())
        self.pins = pins
