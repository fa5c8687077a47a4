# A random forest on multi-scale filters. It takes seconds to train, and needs no GPU.
defaults:
  - base
  - _self_

network: forest
options: # lengths are in cell diameters
  scales: [0.06, 0.12, 0.25, 0.5] # the σ of the filters
  trees: 16
  depth: 11
  smoothing: 0.05 # of the trees' vote, before the threshold
  # When it learns from outlines, these parts of a cell count as background:
  seam: 0.08 # what lies this near to where two cells meet
  erosion: 0 # a rim of this width, which tracker.r_dilate can give back
threshold: 0.5
outline: 0.5
leeway: 0
