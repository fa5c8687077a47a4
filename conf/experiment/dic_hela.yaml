# @package _global_
# DIC-C2DH-HeLa, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/DIC-C2DH-HeLa
  border: 50
