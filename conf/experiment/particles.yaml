# @package _global_
# Do a network and learned weights beat the untrained particle tracker on these movies? Give data.root.
defaults:
  - override /data: particles
  - override /detector: spots
  - override /learner: particles
  - override /tracker: particles

minutes: 5
