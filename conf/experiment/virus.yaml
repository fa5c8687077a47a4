# @package _global_
# The particle tracker on simulated viruses that switch their motion, in 3D.
defaults:
  - particles

data:
  scenario: virus
  side: 128
detector:
  crop: 24
