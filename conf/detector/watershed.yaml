# The detector of the thesis's section 5.4.1. It has no network, and training finds all its options.
defaults:
  - base
  - _self_

network: watershed
options: {}
leeway: 0 # a cell keeps the pixels of its flood
