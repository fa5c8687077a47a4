defaults:
  - _self_
  - data: ctc
  - detector: unet
  - tracker: joint
  - learner: neural
  - trainer: default
  - experiment: ctc
  - override hydra/job_logging: none

output: null # gets model.pt, run.json, tensorboard/ and maps/
overwrite: false
minutes: 10 # bounds the whole run
steps: null # of the detector; replaces minutes, and makes a run repeatable
init: null # a model to start from
stages: [detector, potentials] # the rest is taken from init
max_gap: 1 # frames; the longest gap that links are learned over
seed: 0
device: auto # auto, cpu or cuda

# Hydra itself writes nothing in a single run. A sweep writes OUTPUT/0, OUTPUT/1 and so on.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${output},${now:%Y-%m-%d_%H-%M-%S}}
