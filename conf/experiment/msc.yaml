# @package _global_
# Fluo-C2DL-MSC, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/Fluo-C2DL-MSC
  border: 50
