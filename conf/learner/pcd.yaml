# A shape prior by persistent contrastive divergence (4.2.1).
defaults:
  - em
  - _self_

name: pcd
