# @package _global_
# For track.py: a job for each movie that matches, in OUTPUT/NAME. masks, truth and pins may hold {name}.
movies: ??? # a pattern, such as 'plate/*.tif'

hydra:
  mode: MULTIRUN
  sweep:
    subdir: ${movie_name:${input}}
  sweeper:
    params:
      input: ${movies:${movies}}
