# @package _global_
# Round cells with a nucleus (4.3.2): do the learned models draw them?
defaults:
  - /shape/base
  - /learner@study.rival: pcd
  - _self_
  - override /data: null
  - override /detector: null
  - override /tracker: null
  - override /learner: em

minutes: 30
data:
  images: 200
  diameter: 10 # px
  noise: 0.7 # in the images that are segmented, where labels differ by 1
shape:
  latents: 5 # the thesis's text says five, and its figure shows four
  field: 11
  atlases: 0
  appearance:
    gaussians: 1
    features: [grey]
  inference:
    weight: 2
    rounds: 3
learner:
  steps: 2500
  m_steps: 10
  lr: 0.006
  start:
    strength: 0.1
study:
  name: cells
  samples: 16
  sweeps: 1000 # from uniform noise
  rival: # a second learner; null leaves it out
    steps: 1500
    restart: 50
    start:
      strength: 0.1
