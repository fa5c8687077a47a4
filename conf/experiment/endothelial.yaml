# @package _global_
# The thesis's tracker for confluent layers (5.4.1): no network and no divisions. Track with divisions=false.
defaults:
  - override /detector: watershed
  - override /learner: gaussian

data:
  simulated: 2 # unless data.root is given
  scenario: monolayer
  blocks: 1
tracker:
  divisions: 0
learner:
  steps: 200
  megapixels: 8 # nested floods are several times more candidates than a network gives
  potentials:
    features:
      cell: [ellipticity, boundary_stability]
      link: [step, lag, size_change, jaccard]
      division: [division_brightness, division_motion]
      alone: []
      cut: []
      parting: []
    costs:
      foreground: 0 # there is no foreground map
    tracklet: 5
    sectors: 16
