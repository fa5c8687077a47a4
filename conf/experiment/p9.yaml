# @package _global_
# The P9 model (4.3.1): which of EM and PCD matches its 3 × 3 marginals with less work?
defaults:
  - /shape/base
  - _self_
  - override /data: null
  - override /detector: null
  - override /tracker: null
  - override /learner: em

minutes: 30
data:
  factors: [1.9, 3] # weights of a uniform patch; above about 2, noise gives way to regions that keep growing
  images: 50
  sweeps: 500
shape:
  latents: 3
  field: 3
  atlases: 0
  appearance:
    features: [grey]
learner:
  steps: 600
  m_steps: 3
  batch_size: 4
  optimizer: sgd
  decay: 0
  start:
    iterations: 0
study:
  name: p9
  rates: [0.03, 0.1, 0.3, 1, 3, 10] # each learner gets its best, found on other images from another start
  repeats: 3
  checkpoints: 12
  chains: 6 # that estimate a model's marginals
  sweeps: 160
