# What the networks share.
working_diameter: null # px that a cell spans for the network, or native; null shrinks cells over 10 px, large ones the most
truncation: 0.4 # of the boundary distance, in cell diameters
threshold: 0.22 # foreground probability for blobs
outline: 0.42 # foreground probability for a clear cell's outline
leeway: 1 # how far doubt, size and the cell's track may move an outline; 0 for not at all
flatten: false # take uneven light off the images; for bright cells on a dark background
any_size: false # find the cell size in each movie, and refuse movies that are not of fluorescent nuclei

megapixels: 40 # of working frames to draw crops from
crop: 3.2 # cell diameters
batch_size: 6
lr: 0.012
augmentation:
  turning: 0.7
  elastic: 0.015
  zoom: 0.25
  gain: 1.0
  foreground: 0.4
  defocus: 0.15
  shading: 0.05
  dimming: 0.3
  mottling: 0.35
  noise: 0.07
