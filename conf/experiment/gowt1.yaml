# @package _global_
# Fluo-N2DH-GOWT1, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/Fluo-N2DH-GOWT1
  border: 50
