"""The two front ends: the `jointtrack` command, and the Hydra scripts."""
