# The network of the thesis's section 5.4.3.
defaults:
  - base

network: multiresolution
options:
  widths: [32, 16, 8] # channels at 1/4, 1/2 and the whole working resolution
  depths: [16, 2, 2]
