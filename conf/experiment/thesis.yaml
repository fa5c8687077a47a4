# @package _global_
# The thesis's entry to the challenge (5.4.3), with no improvement of ours. Track with tracker=thesis max_gap=0.
defaults:
  - override /detector: multiresolution
  - override /learner: gaussian
  - override /tracker: thesis

max_gap: 0
detector:
  working_diameter: native
  threshold: 0.5
  outline: 0.5
  leeway: 0
  crop: 2
  augmentation: {turning: 1, zoom: 0, gain: 0, foreground: 0, defocus: 0, shading: 0, dimming: 0, mottling: 0, noise: 0}
learner:
  optimizer: line_search
  lr: 1.0
  steps: 40
  check_every: 10
  confidence: null
  potentials:
    features:
      cell: [ellipticity]
      link: [step, size_change] # motion position and size over two frames, from which tracklets grow
      division: [division_brightness, division_motion]
      alone: []
      cut: []
      parting: []
    costs: {foreground: 0, feedback: 0}
    motion_weight: 0.5
    overruling: null
    ceiling: 100
