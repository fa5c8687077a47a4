# @package _global_
# Conservation Tracking, from a folder in Cell Tracking Challenge layout or from marks on one movie.
defaults:
  - override /detector: forest
  - override /tracker: conservation
  - override /learner: conservation

data: # with marks, root is the movie
  strokes: null # a label image of its shape: 1 on background, 2 on cells, 0 elsewhere
  examples: null # a CSV file with frame, [z], y, x, and count or divides
  cell_diameter: null # px; null measures what the strokes find
detector:
  options:
    erosion: 0.09 # thin cells touch less often
