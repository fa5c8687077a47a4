defaults:
  - base

network: unet
options:
  widths: [24, 32, 48, 64] # channels at 1/2, 1/4, 1/8 and 1/16 of the working resolution
