"""Joint segmentation and tracking of cells in microscopy movies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jointtrack.core.errors import InputError
from jointtrack.core.imports import importing

if TYPE_CHECKING:
    from jointtrack.api import Result, segment, track, train
    from jointtrack.api.saved import load
    from jointtrack.comparison import compare
    from jointtrack.evaluation import evaluate
    from jointtrack.pipeline.conservation_model import ConservationModel
    from jointtrack.pipeline.model import Model
    from jointtrack.pipeline.particle_model import ParticleModel
    from jointtrack.pipeline.shape_model import ShapeModel

__all__ = [
    "ConservationModel",
    "InputError",
    "Model",
    "ParticleModel",
    "Result",
    "ShapeModel",
    "compare",
    "evaluate",
    "load",
    "segment",
    "track",
    "train",
]
_HOMES = {
    "compare": "comparison",
    "evaluate": "evaluation",
    "load": "api.saved",
    "Model": "pipeline.model",
    "ConservationModel": "pipeline.conservation_model",
    "ParticleModel": "pipeline.particle_model",
    "ShapeModel": "pipeline.shape_model",
}


def __getattr__(name: str) -> Any:
    # PyTorch and numba take seconds to import, so they wait until they are needed.
    if name == "__version__":
        return import_module("importlib.metadata").version("jointtrack")
    if name not in __all__:
        raise AttributeError(f"module 'jointtrack' has no attribute '{name}'")
    with importing():
        return getattr(import_module(f"jointtrack.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
