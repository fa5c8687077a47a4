"""Correcting one result folder, which itself never changes. Pins and the corrected result lie beside it."""

from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import jointtrack
from jointtrack.core.errors import InputError
from jointtrack.io.pins import read_pins
from jointtrack.pipeline.layers import LayerData, layer_data

SESSION, OWNER = "jointtrack", "tracks of"  # its keys in the metadata of the masks' layer, and of the tracks'
_REMEMBERED = 2  # results, each with all its masks; undoing more solves again from the folder's


def write_whole(path: Path, data: bytes) -> None:
    """A crash leaves the old file or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


def _in_halves(result: Any, pins: pd.DataFrame) -> Any:
    """Pins that held one after the other may not at once: a blob is emptied, and then a cell drawn there."""
    for half in (pins[: len(pins) // 2], pins[len(pins) // 2 :]):
        try:
            result = result.corrected(half)
        except InputError:
            if len(half) < 2:
                raise
            result = _in_halves(result, half)
    return result


class Session:
    """
    Attributes:
        pins: Those that were made here, in this sitting or an earlier one.
        result: The folder's, with these pins.
    """

    pins: pd.DataFrame
    result: Any

    def __init__(self, folder: Path) -> None:
        self.pin_file = folder.with_name(f"{folder.name}.pins.csv")
        self.output = folder.with_name(f"{folder.name}-corrected")
        self._original = jointtrack.load(folder)
        self._known: bytes | None = None  # the file as it was last read or written
        self._lengths: list[int] = []  # of `pins`, before each step
        self._results: deque[Any] = deque(maxlen=_REMEMBERED)
        self._catch_up()

    def layers(self) -> list[LayerData]:
        """Without the movie they are in pixels, so that they fit it if it is opened by itself."""
        result = self.result
        layers = layer_data(result.table, None, result.movie, result.labels)
        for _, attributes, kind in layers:
            if kind != "image":
                attributes["metadata"] = {SESSION if kind == "labels" else OWNER: self}
        return layers

    def add(self, pins: list[dict[str, Any]]) -> None:
        """One step. The pins are on disk before the tracker runs, and go again if they cannot hold."""
        self._catch_up()
        earlier = self.pins
        self._keep(pd.concat([earlier, read_pins(pins, self.result.labels.shape)]))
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
        if self._catch_up():
            raise InputError(
                f"{self.pin_file.name} was changed elsewhere, and its pins now hold here. "
                "Undo again to take back the last of them."
            )
        self._keep(self.pins[: self._lengths[-1] if self._lengths else -1])
        del self._lengths[-1:]
        self.result = self._results.pop() if self._results else self._solved(self.pins)

    def _catch_up(self) -> bool:
        """Take up what another window or an editor has put in the file, and say whether there was any."""
        found = self.pin_file.read_bytes() if self.pin_file.exists() else b""
        if has_changed := found != self._known:
            pins = read_pins(self.pin_file if found else [], self._original.labels.shape)
            self.result, self.pins, self._known = self._solved(pins), pins, found
            self._lengths.clear()
            self._results.clear()
        return has_changed

    def _solved(self, pins: pd.DataFrame) -> Any:
        """`pins` are those in the file, whose rows an error should name."""
        try:
            return self._original.corrected(self.pin_file) if len(pins) else self._original
        except InputError:
            with suppress(InputError):
                return _in_halves(self._original, pins)
            raise

    def _keep(self, pins: pd.DataFrame) -> None:
        write_whole(self.pin_file, text := pins.to_csv(index=False).encode())
        self.pins, self._known = pins, text
