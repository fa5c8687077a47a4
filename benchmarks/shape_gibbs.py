"""Gibbs sweeps of the shape prior against the plain version: conv2d, softmax and multinomial in float32."""

import argparse
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from jointtrack.shape import ShapePrior, gibbs

SIZES = [(3, 5, 11), (2, 18, 9), (2, 3, 3)]  # labels, latent values, field
GRIDS = [(32, 64), (2, 256)]  # chains, side
SWEEPS, TURNS = 10, 3


@torch.no_grad()
def plain(prior: ShapePrior, labels: Tensor, layout: torch.memory_format) -> Tensor:
    """The same sweeps. The weights for the way down are turned once, before the first."""
    up, down = prior.fields, prior.fields.transpose(0, 1).flip(2, 3)
    halves = [(up, prior.latent_bias), (down, prior.label_bias)]
    halves = [(weights.contiguous(memory_format=layout), bias) for weights, bias in halves]
    values = labels
    for weights, bias in halves * SWEEPS:
        planes = functional.one_hot(values, weights.shape[1]).movedim(-1, 1).float()
        logits = functional.conv2d(planes.contiguous(memory_format=layout), weights, bias, padding="same")
        values = torch.multinomial(logits.softmax(1).movedim(1, -1).flatten(0, 2), 1).view(labels.shape)
    return values


def compare(prior: ShapePrior, labels: Tensor, clock: Callable[[], float]) -> dict[str, float]:
    """Million pixel-sweeps a second, from the quickest of a few turns."""
    samplers = {
        "ours": lambda: gibbs(prior, labels, SWEEPS).labels,
        "plain": lambda: plain(prior, labels, torch.contiguous_format),
        "plain, channels last": lambda: plain(prior, labels, torch.channels_last),
    }
    rates = dict.fromkeys(samplers, 0.0)
    for name, sampler in [*samplers.items()] * TURNS:
        start = clock()
        sampler().sum().item()  # waits for a GPU
        rates[name] = max(rates[name], SWEEPS * labels.numel() / (clock() - start) / 1e6)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    # On one thread, CPU time is not disturbed by other jobs.
    clock = time.process_time if device == "cpu" and torch.get_num_threads() == 1 else time.perf_counter
    torch.manual_seed(0)
    print(
        "| Labels, latent values, field | Chains | Ours | Plain | Plain, channels last | Ours / the faster |"
    )
    print("|---" * 6 + "|")
    for labels, latents, field in SIZES:
        prior = ShapePrior(labels, latents, field).to(device)
        torch.nn.init.normal_(prior.fields, std=0.1)
        for chains, side in GRIDS:
            ours, *others = compare(
                prior, torch.randint(labels, (chains, side, side)).to(device), clock
            ).values()
            rates = " | ".join(f"{rate:.1f}" for rate in (ours, *others, ours / max(others)))
            print(f"| {labels}, {latents}, {field} × {field} | {chains} of {side}² | {rates} |", flush=True)


if __name__ == "__main__":
    main()
