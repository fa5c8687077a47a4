# A network or a shape prior on all GPUs. Spawned workers leave the rest of the run, and a sweep, to one process.
defaults:
  - default
  - _self_

devices: auto
strategy: ddp_spawn
