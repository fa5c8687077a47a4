# @package _global_
# The particle tracker on simulated receptors that switch between Brownian and directed motion.
defaults:
  - particles

data:
  scenario: receptor
