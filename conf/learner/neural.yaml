potentials:
  terms: neural
  features:
    cell: [size, ellipticity, elongation, foreground, peak_distance, discrepancy, contact, contact_height,
      seam_depth, first_choice]
    link: [step, relative_step, detour, lag, growth, size_change, shape_change, brightness_change, jaccard, size]
    division: [division_brightness, division_motion, growth, size, elongation, brightness, brightness_texture,
      mother_growth, mother_brightness_gain, daughter_brightness, size_asymmetry, brightness_asymmetry,
      step_asymmetry, midpoint_offset, separation]
  costs: {cell: -0.5, appear: 5, vanish: 5, gap: 4, division: 0, feedback: 3} # where learning starts
  motion_weight: 0.05
  overruling: {cut: 0.6, join: 1.5} # the most that such a change from feedback costs per frame

megapixels: 50 # of working frames to learn from

# Each term alone
logistic_steps: 600
prior: 0.5 # the weight of the squared weights, against the log-likelihood

# Expected loss decrease
optimizer: adam # or line_search, the thesis's
lr: 0.001
steps: 200 # 0 leaves it out
check_every: 40 # steps between checks on held-back frames
batch_size: 256 # sampler steps; an Adam step takes four such batches
