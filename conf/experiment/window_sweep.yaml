# @package _global_
# Which window, truncation and threshold (the thesis's Table 5.1) suit a data set? 27 jobs, in OUTPUT/0 and on.
defaults:
  - override /detector: window

steps: 1500 # not minutes, so that all jobs train equally long and are scored on the same held-back frames

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      detector.options.size: 7,13,20 # λrf
      detector.truncation: 0.15,0.45,1.1 # λdist
      detector.threshold: 0.05,0.4,0.8 # λseg
