"""The microscope makers' own formats, through bioio."""

from datetime import timedelta
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jointtrack.core.errors import InputError
from jointtrack.io.calibration import MICROMETRES, SECONDS, Calibration, convert
from jointtrack.io.source import Positions, Stored, named_positions

VENDORS = (".nd2", ".czi", ".lif")


def open_vendor(path: Path) -> Positions:
    plugin = f"bioio_{path.suffix[1:].lower()}"
    if not (find_spec("bioio") and find_spec(plugin)):
        raise InputError(
            f"{path} is read through bioio. Install jointtrack's extra 'bioio', or export it as OME-TIFF."
        )
    from bioio import BioImage

    reader = import_module(plugin).Reader
    reader(path)  # says what is wrong with a file, which BioImage would only log
    image = BioImage(path, reader=reader)
    return named_positions(image.scenes, [partial(_open, path, image, k) for k in range(len(image.scenes))])


def _open(path: Path, image: Any, scene: int) -> Stored:
    image.set_scene(scene)
    sizes = (convert(size, "µm", MICROMETRES) for size in image.physical_pixel_sizes)
    interval = image.time_interval
    seconds = convert(interval.total_seconds(), "s", SECONDS) if isinstance(interval, timedelta) else None
    calibration = Calibration(**dict(zip("zyx", sizes, strict=True)), interval=seconds)
    return Stored(image.dask_data, image.dims.order, calibration, channels=image.channel_names, files=[path])
