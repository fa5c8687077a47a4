# @package _global_
# The particle tracker on simulated oblong microtubule tips in directed motion.
defaults:
  - particles

data:
  scenario: microtubule
