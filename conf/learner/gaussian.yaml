# The thesis's potentials (5.1, 5.2), on the same features.
defaults:
  - neural
  - _self_

potentials:
  terms: gaussian
