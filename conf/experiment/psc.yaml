# @package _global_
# PhC-C2DL-PSC, with the border that its truth leaves out.
defaults:
  - ctc
  - _self_

data:
  root: data/PhC-C2DL-PSC
  border: 25
