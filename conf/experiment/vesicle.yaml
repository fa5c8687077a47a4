# @package _global_
# The particle tracker on simulated Brownian vesicles.
defaults:
  - particles

data:
  scenario: vesicle
