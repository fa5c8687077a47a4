# @package _global_
# Conservation Tracking on Fluo-N2DL-HeLa.
defaults:
  - conservation
  - _self_

data:
  root: data/Fluo-N2DL-HeLa
  border: 25
