# @package _global_
# Conservation Tracking on PhC-C2DL-PSC. The forest leaves out each cell's rim, and dilation gives it back.
defaults:
  - conservation
  - _self_

data:
  root: data/PhC-C2DL-PSC
  border: 25
detector:
  options:
    erosion: 0.09
tracker:
  r_dilate: 2
