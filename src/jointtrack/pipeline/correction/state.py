"""All that it takes to correct a result: its cells, its pins, and the tracker's view of the movie."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.detect.pieces import Pieces
from jointtrack.io.pins import PINS, read_pins
from jointtrack.joint.confidence import PROBABILITIES
from jointtrack.pipeline.cells import Tracked, is_seen, paint
from jointtrack.pipeline.correction.cells import BLANK, Cells
from jointtrack.pipeline.correction.conservation import FlowSolver
from jointtrack.pipeline.correction.edits import Pins, warn_of_strays, with_cells, with_links
from jointtrack.pipeline.correction.joint import JointSolver
from jointtrack.pipeline.correction.scope import Scope, touched_nodes
from jointtrack.pipeline.correction.store import Arrays, as_json, packed_runs, unpacked_runs, write_state
from jointtrack.sampling.kernel import HOST

_SOLVERS: dict[str, Any] = {solver.name: solver for solver in (JointSolver, FlowSolver)}


class Solver(Protocol):
    name: ClassVar[str]

    def evidence(self, t: int, shape: tuple[int, ...]) -> np.ndarray:
        """An image of a frame's shape, from 0 to 255, that is high where there may be a cell."""

    def solve(self, scope: Scope) -> Cells: ...

    def packed(self) -> tuple[dict[str, Any], Arrays]: ...


@dataclass(frozen=True)
class State:
    """`pins` is from `read_pins`, or None. A result that was saved without its state has no solver."""

    cells: Cells
    border: int
    solver: Solver | None
    pins: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        tracked: Tracked,
        predecessor: np.ndarray,
        spacing: tuple[float, ...],
        diameter: float,
        border: int,
        solver: Solver | None,
        **known: np.ndarray,
    ) -> "State":
        """`predecessor` and the `known` columns are for all of the tracked objects, shown or not."""
        lineage, columns = (
            tracked.lineage,
            {name: np.full(len(predecessor), blank) for name, blank in BLANK.items()},
        )
        ids = {"track": lineage.track_ids(), "family": lineage.lineage_ids(), "label": lineage.label}
        for name, values in (tracked.columns | ids).items():
            columns[name][tracked.piece - 1] = values
        cells = Cells(
            tracked.objects, predecessor, columns | known, tracked.masks.shape[1:], spacing, diameter
        )
        if len(cells.size) < len(cells) or not cells.size.all():  # an outline may hold no pixel
            cells = cells.redrawn(cells.objects.runs, predecessor, {})
        return cls(cells, border, solver)

    def tracked(self) -> Tracked:
        cells, lineage = self.cells, self.cells.named
        piece = np.flatnonzero(cells.is_shown) + 1
        columns = {name: cells.columns[name][piece - 1] for name in (*PROBABILITIES, "input_label")}
        masks = paint(cells.objects, piece, lineage.label, cells.shape)
        light = {name: values[piece - 1] for name, values in cells.light.items()}
        return Tracked(masks, lineage, columns, {}, cells.objects, piece, state=lambda: self, light=light)

    def corrected(self, table: pd.DataFrame) -> "State":
        """With these pins besides its own. The tracker runs only where they change something."""
        if self.solver is None:
            raise InputError(
                "This result has no folder state/, so it cannot be solved again. "
                "Track the movie once more, with pins=FILE."
            )
        earlier = table[:0] if self.pins is None else self.pins
        names = [f"data row {k + 1} of the result's {PINS}" for k in range(len(earlier))]
        table = pd.concat([earlier.set_axis(names), table])
        warn_of_strays(self.cells, Pins.on(self.cells, table.drop_duplicates()[len(earlier) :]))
        table = table.drop_duplicates(keep="last")
        before, pins = self.cells.with_columns(was=np.arange(len(self.cells))), Pins.on(self.cells, table)
        edited = with_cells(before, pins, partial(self.solver.evidence, shape=before.shape))
        cells = with_links(edited.cells, pins)
        if len(touched := touched_nodes(before, cells)):
            barred = pins.nodes(cells, "no_link")
            # Where an end of a no_link has no cell, none may come and be linked.
            vacant = np.stack([pins.first, pins.second])[:, pins.kind == "no_link"][barred < 0]
            cells = with_links(
                self.solver.solve(Scope(replace(edited, cells=cells), touched, barred, vacant)), pins
            )
        return replace(self, cells=cells, pins=table).finished()

    def finished(self) -> "State":
        """With ids. A pinned cell is shown even within the border, and what is pinned is certain."""
        columns = {name: self.cells.columns[name] for name in BLANK}
        is_shown = is_seen(self.cells.objects, self.border)[1:] | columns["pinned"]
        cells = replace(self.cells, columns=columns).shown(is_shown)
        daughters = np.bincount(cells.predecessor[columns["linked"]], minlength=len(cells))
        is_certain = {
            "p_object": columns["pinned"],
            "p_link": columns["linked"],
            "p_division": daughters == 2,
        }
        p = {name: np.where(is_certain[name], 1, columns[name]) for name in PROBABILITIES}
        p["p_link"][~np.append(cells.is_shown, False)[cells.predecessor]] = np.nan
        return replace(self, cells=cells.with_columns(**p))

    def save(self, folder: Path, briefly: bool = False, **more: Any) -> None:
        """`more` is plain data to keep with it."""
        plain, arrays = self.packed()
        write_state(folder, plain | more, arrays, briefly)

    def __reduce__(self) -> tuple:
        """Pickled as it is saved, with nothing left on a GPU or in a temporary folder."""
        if self.solver is None:
            return State, (self.cells, self.border, None, self.pins)
        plain, arrays = self.packed()
        return State.unpacked, (json.loads(as_json(plain)), {k: np.asarray(v) for k, v in arrays.items()})

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        assert self.solver is not None
        cells, (plain, arrays) = self.cells, self.solver.packed()
        arrays |= packed_runs("cells", cells.objects.runs) | {"predecessor": cells.predecessor}
        arrays |= {f"cell_{name}": values for name, values in cells.columns.items()}
        arrays |= {f"light_{k}": values for k, values in enumerate(cells.light.values())}
        pins = (
            None
            if self.pins is None
            else self.pins.astype(object).where(self.pins.notna(), None).to_dict("records")
        )
        own = {
            "shape": cells.shape,
            "spacing": cells.spacing,
            "diameter": cells.diameter,
            "border": self.border,
            "light": list(cells.light),
        }
        return {"tracker": self.solver.name, **own, "pins": pins, "solver": plain}, arrays

    @classmethod
    def unpacked(cls, plain: dict[str, Any], arrays: Arrays) -> "State":
        """From what `store.opened_state` gives."""
        objects, shape = Pieces(unpacked_runs("cells", arrays), HOST), tuple(plain["shape"])
        columns = {name: arrays[f"cell_{name}"] for name in BLANK}
        light = {name: arrays[f"light_{k}"] for k, name in enumerate(plain.get("light", ()))}
        sizes = shape, tuple(plain["spacing"]), plain["diameter"]
        cells = Cells(objects, arrays["predecessor"], columns, *sizes, light)
        solver = _SOLVERS[plain["tracker"]].unpacked(plain["solver"], arrays)
        pins = None if plain["pins"] is None else read_pins(plain["pins"], (cells.frames, *shape))
        return cls(cells, int(plain["border"]), solver, pins)
