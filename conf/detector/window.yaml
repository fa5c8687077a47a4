# The perceptron of the thesis's section 5.4.2.
defaults:
  - base

network: window
options:
  size: 13 # λrf, in px of the working grid
  widths: [64, 64, 64, 64]
