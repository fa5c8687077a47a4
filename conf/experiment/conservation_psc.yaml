# @package _global_
# Conservation Tracking on PhC-C2DL-PSC.
defaults:
  - conservation
  - _self_

data:
  root: data/PhC-C2DL-PSC
  border: 25
detector:
  working_diameter: native # the gaps between these cells are a pixel wide
