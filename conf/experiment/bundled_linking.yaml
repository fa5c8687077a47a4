# @package _global_
# The terms that link given masks of any kind of cell when no model is named, from simulated movies alone.
init: src/jointtrack/pipeline/bundled.pt
stages: [potentials]
steps: 1
data:
  simulated: 96
  scenario: whole_cells
  border: 0
detector:
  any_size: true
learner:
  for_masks: true
  logistic_steps: 4000
  potentials:
    features:
      alone: []
      cut: []
      parting: []
      cell: [size, ellipticity, elongation, size_before, size_after]
      link: [step, relative_step, detour, lag, growth, size_change, shape_change, brightness_change, jaccard, size,
        at_edge]
      division: [division_brightness, division_motion, growth, size, elongation, mother_growth, size_asymmetry,
        brightness_asymmetry, step_asymmetry, midpoint_offset, separation, relative_step, at_edge, sisters_apart]
    # No cell can be dropped, and masks are seldom missing, so a track that ends is more likely an error.
    costs: {appear: 10, vanish: 10, gap: 11}
