"""Tracking one window after another. Each is written when it is done, so a run that was killed goes on."""

import copy
import logging
import shutil
import tempfile
import weakref
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jointtrack.analysis.intensity import mean_intensities
from jointtrack.core.backend import release_memory
from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.core.progress import progress
from jointtrack.detect.maps import Maps
from jointtrack.io.folder import writing
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.tracking import Tracking
from jointtrack.pipeline.windows.joining import joined
from jointtrack.pipeline.windows.stored import read_warnings, read_window, write_window

log = logging.getLogger(__name__)


@dataclass
class Stream:
    """There is a movie, or there are masks, or both."""

    steps: Tracking
    movie: Movie | None
    masks: Movie | None
    _shared: tuple[int, Maps] | None = None  # where the next window starts, and the maps from there on

    def track(self, windows: list[range], folder: Path | None) -> Tracked:
        """The result reads from the folder as long as it lives. Without one, a temporary one serves."""
        if folder is None:
            scratch = tempfile.TemporaryDirectory(prefix="jointtrack-")
            tracked = self.track(windows, Path(scratch.name))
            weakref.finalize(tracked.state().solver, scratch.cleanup)
            return tracked
        recorder, options = self.steps.recorder, self.steps.options
        folders = {window: folder / f"{window.start}-{window.stop}" for window in windows}
        with recorder.stage("read"):
            self.movie, self.masks = (source and source.surveyed() for source in (self.movie, self.masks))
            left = [window for window, place in folders.items() if not self._takes_up(place)]
        recorder.notes["windows"] = {"count": len(windows), "resumed": len(windows) - len(left)}
        if len(left) < len(windows):
            log.info(
                "Resuming: %d of %d windows are done, in %s.", len(windows) - len(left), len(windows), folder
            )
        self.steps = replace(self.steps, recorder=copy.copy(recorder))
        self.steps.recorder.level = logging.DEBUG
        following = dict(zip(windows, [window.start for window in windows[1:]], strict=False))
        for window in progress(left, "windows"):
            self._track(window, following.get(window, window.stop), folders[window])
            release_memory()
            log.log(recorder.level, "frames %d to %d of %d", window.start, window[-1], windows[-1].stop)
        self._shared = self.movie = self.masks = None
        with recorder.stage("join"):
            tracked = joined(folders, options.border, options.max_gap)
        release_memory()
        return tracked

    def _takes_up(self, folder: Path) -> bool:
        """Whether the window is done, and then its warnings hold. One that is damaged is done again."""
        if folder.exists():
            try:
                read_window(folder, is_own=False)
                for warning in read_warnings(folder):
                    if warning not in self.steps.recorder.warnings:
                        log.warning("%s", warning)
            except InputError:
                shutil.rmtree(folder)
        return folder.exists()

    def _track(self, window: range, following: int, folder: Path) -> None:
        steps, stage = self.steps, self.steps.recorder.stage
        with stage("read"):
            movie, masks = (source and source.window(window) for source in (self.movie, self.masks))
        if masks:
            tracked = steps.of_masks(masks, movie)
        else:
            assert movie is not None
            with stage("network"):
                maps = self._maps(movie, window.start, following)
            tracked = steps.of_maps(maps, movie.shape)
        with stage("measure"):
            state = tracked.state()
            light = mean_intensities(state.cells.objects, np.arange(len(state.cells)) + 1, movie, {})
            state = replace(state, cells=replace(state.cells, light=light))
        with stage("write"), writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
                unfinished = Path(scratch, folder.name)
                write_window(unfinished, state, tracked.samples(), steps.recorder.warnings)
                unfinished.rename(folder)

    def _maps(self, movie: Movie, start: int, following: int) -> Maps:
        """The network sees each frame once."""
        earlier = [self._shared[1]] if self._shared and self._shared[0] == start else []
        known, frames = sum(len(maps.layers[0]) for maps in earlier), len(movie.frames)
        maps = Maps.joined([*earlier, self.steps.model.detector.maps(movie, range(known, frames))])
        self._shared = following, Maps.joined([maps.frames(following - start, frames)])
        return maps
