"""Movies of cells, by name."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.simulate.colony import Colony
from jointtrack.simulate.monolayer import monolayer
from jointtrack.simulate.render import annotate, expose, paint_all
from jointtrack.simulate.scenes import SCENES
from jointtrack.simulate.settings import Settings, checked, draw_settings, draw_whole_cells

SCENARIOS: dict[str, Callable[[np.random.Generator], Settings]] = {
    "cells": lambda _: Settings(),
    "crowded": lambda _: Settings(cells=90, speed=2.0, squeeze=0.2, division_rate=0.007),
    "cells3d": lambda _: Settings(
        shape=(16, 96, 96), frames=16, cells=10, diameter=16.0, speed=2.0, division_rate=0.05
    ),
    "varied": draw_settings,
    "whole_cells": draw_whole_cells,
}
_FUNCTIONS: dict[str, Callable[..., tuple[Movie, Truth]]] = {"monolayer": monolayer, **SCENES}


def simulate(scenario: str = "cells", seed: int = 0, **overrides: Any) -> tuple[Movie, Truth]:
    """A uint16 movie and its exact truth, whose masks serve both as markers and as gold outlines.

    Args:
        scenario: One of `SCENARIOS`, `monolayer`, or one of the small scripted `SCENES`.
        seed: The same seed gives the same movie.
        overrides: Fields of `Settings` for `SCENARIOS`; otherwise the keywords of its function.
    """
    checked("seed", seed)
    if scenario in _FUNCTIONS:
        known = list(inspect.signature(_FUNCTIONS[scenario]).parameters)
        if unknown := sorted(set(overrides) - set(known)):
            raise InputError(
                f"The scene {scenario} has no setting {unknown[0]}. It takes {', '.join(known)}."
            )
        return _FUNCTIONS[scenario](seed, **overrides)
    if scenario not in SCENARIOS:
        raise InputError(
            f"There is no scenario {scenario}. Choose from {', '.join([*SCENARIOS, *_FUNCTIONS])}; "
            "or, for particles, from vesicle, receptor, microtubule, virus."
        )
    rng = np.random.default_rng(seed)
    settings = SCENARIOS[scenario](rng).override(**overrides)
    colony = Colony(settings, rng)
    bodies = [colony.step() for _ in range(settings.frames)]
    light, owners = paint_all(bodies, settings)
    return expose(light, settings, rng), annotate(owners, bodies)
