"""Work shared among threads, with a result that does not depend on how many there are."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 16  # each holds a frame's activations


def map_threads(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Give each of PyTorch's threads whole items, since sharing an operation changes its rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(
            min(threads, _MOST_THREADS), initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            return list(pool.map(torch.no_grad()(function), items))
    finally:
        torch.set_num_threads(threads)
