# @package _global_
# Fluo-N2DL-HeLa, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/Fluo-N2DL-HeLa
  border: 25
