# @package _global_
# Lungs in chest radiographs (4.3.3): Table 4.1, and the prior with a network's scores.
defaults:
  - shapes
  - _self_

minutes: 30
data:
  root: data/lungs
  held_back: 0.498 # 123 of 247
  binary: true
  aligned: true
study:
  table: # null leaves it out
    fields: [7, 9]
    atlases: [4, 12]
  network: # likewise
    side: 128 # px
    widths: [16, 24, 32, 48, 64]
    steps: 1000
    batch_size: 6
    lr: 0.01
    weight: 4 # of its scores against the prior
    few: 5 # a second network sees only so many images; 0 leaves it out
