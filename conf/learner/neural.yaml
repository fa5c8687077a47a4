potentials:
  terms: neural
  features:
    alone: [size, ellipticity, elongation, foreground, peak_distance, discrepancy, contact, contact_height,
      seam_depth, first_choice]
    cell: [size, ellipticity, elongation, foreground, peak_distance, discrepancy, contact, contact_height,
      seam_depth, first_choice, size_before, size_after, least_size_before, least_size_after, most_size_around,
      foreground_around, path_step]
    link: [step, relative_step, detour, lag, growth, size_change, shape_change, brightness_change, jaccard, size]
    division: [division_brightness, division_motion, growth, size, elongation, brightness, brightness_texture,
      mother_growth, mother_brightness_gain, daughter_brightness, size_asymmetry, brightness_asymmetry,
      step_asymmetry, midpoint_offset, separation]
    cut: &cut [lag, growth, size, elongation, ellipticity, foreground, peak_distance, discrepancy, seam_depth,
      brightness, brightness_texture, separation, size_asymmetry, division_motion, daughter_brightness,
      size_before, size_after, least_size_before, most_size_around]
    parting: *cut
  # Where learning starts
  costs: {cell: -0.75, appear: 5, vanish: 5, gap: 6, division: -1, feedback: 1.25, foreground: -7.5}
  motion_weight: 0.1
  overruling: {cut: 0.8, join: 1.5} # the most that such a change from feedback costs per frame
  rejoin: false # a join gets that price even where the detector offered the same union; about 2% more errors
  at_edge: 0 # the least foreground probability at which feedback finds a cell that may have left the field
  alone: -1.25 # added to a cell's energy when each frame is decided by itself
  ceiling: 2 # of a cell's log-odds, besides twice its pixels' mean logit and its log size
  tracklet: 3 # frames that the motion term spans: 1 (none), 3 or 5
  sectors: 1 # directions in which it compares shapes; 1 compares sizes

confidence: # null reports the samples' raw frequencies
  clues:
    p_object: [p_object, only_linked, inside, reshape_slack, energy, energy_around, foreground, contact,
      contact_height, seam_depth, size, size_around, elongation, ellipticity, link_in, link_out, begins, ends, born,
      divides]
    p_link: [p_link, only_linked, relink_slack, source_slack, link_in, is_daughter, follows_gap, begins, ends]
    p_division: [p_division, only_linked, is_mother, division_margin, link_out, relink_slack, reshape_slack, begins,
      born, divides, daughters_end, size]

for_masks: false # learn to link given masks, from dense truth with simulated faults
megapixels: 50 # of working frames to learn from

# Each term alone
logistic_steps: 1000
prior: 0.5 # the weight of the squared weights, against the log-likelihood

# Expected loss decrease
optimizer: adam # or line_search, the thesis's
lr: 0.001
steps: 0 # 200 suits it; see docs/training.md for why it is left out
check_every: 40 # steps between checks on held-back frames
batch_size: 256 # sampler steps; an Adam step takes four such batches
