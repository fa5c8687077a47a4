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
  binary: null # true: all values above 0 are one label; false: each is a kind of region; null: at most 3 values
  aligned: null # whether the images share a layout for atlases to learn; null tells from the masks
  channel: null # of the images
study:
  name: regions
  table: null # see lungs.yaml
  network: null
