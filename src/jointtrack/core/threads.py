"""Work shared among threads, with a result that does not depend on how many there are."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from jointtrack.core.progress import progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 16  # each holds a frame's activations


def map_threads(function: Callable[[Item], Outcome], items: Iterable[Item], label: str = "") -> list[Outcome]:
    """Give each of PyTorch's threads whole items, since sharing an operation changes its rounding.

    With a `label`, a progress bar is shown.
    """
    items, threads = list(items), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(
            min(threads, _MOST_THREADS), initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            outcomes = pool.map(torch.no_grad()(function), items)
            return list(progress(outcomes, label, len(items)) if label else outcomes)
    finally:
        torch.set_num_threads(threads)
