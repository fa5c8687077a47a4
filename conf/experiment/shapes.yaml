# @package _global_
# A shape prior from any folder with images/ and masks/.
defaults:
  - /shape/base
  - _self_
  - override /data: null
  - override /detector: null
  - override /tracker: null
  - override /learner: em

data:
  root: null
  held_back: 0.2 # the share of images that are only scored
  binary: false # true takes all values above 0 as one label, as for masks that number their objects
  channel: null # of the images
study:
  name: regions
  table: null # see lungs.yaml
  network: null
