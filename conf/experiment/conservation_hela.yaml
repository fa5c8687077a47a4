# @package _global_
# Conservation Tracking on Fluo-N2DL-HeLa. The forest leaves out each cell's rim, and dilation gives it back.
defaults:
  - conservation
  - _self_

data:
  root: data/Fluo-N2DL-HeLa
  border: 25
detector:
  options:
    erosion: 0.09
tracker:
  r_dilate: 2
