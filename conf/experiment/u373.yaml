# @package _global_
# PhC-C2DH-U373, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/PhC-C2DH-U373
  border: 50
