# @package _global_
max_gap: 2

tracker:
  name: particles

  # Spots in a movie
  score: auto # matched, filter or network; auto is what did best in the model's training, and else matched
  dark: null # whether spots are darker than the background; null reads it from the movie
  width: null # px; a spot's standard deviation, or one for each of [z, y, x]; null reads it from the movie
  clip: [1, 8] # the two levels of score=filter, in standard deviations of its noise
  smooth: true # report the likeliest positions given the whole track; false reports them as measured

  # Points in a table
  unit: null # px, um or nm; null takes it from the header, and else px

  motion: auto # brownian, constant_velocity or switching; auto mixes two Brownian rates and directed runs
  rounds: 12 # of estimating the parameters, at most
  links: 6 # of a point to each side, at most
  burn_in: 4 # sweeps
  samples: 32
  truncation: 1 # of Baddeley's loss, in typical steps
