# Conservation Tracking; see docs/conservation.md. What training is given here stays in its model.
# null takes the model's value, or else the one in brackets. Lengths are in px along x, and sizes in pixels.
name: conservation

threshold: null # the foreground probability above which a pixel is part of a detection (detector.threshold)
s_min: null # the size of the smallest detection (0.03 cells)
s_max: null # and of the largest (no limit)
d_crop: null # detections whose centre is nearer to the edge are left out (0)
max_count: null # m, the most cells in one detection (5)
r_dilate: null # by how much each cell grows at the end (the rim that detector.options.erosion left out, or 0)

alpha: null # a step of d has the probability exp(-d / alpha) (1 cell diameter)
d_max: null # the longest step (3 cell diameters)
d_border: null # within this of the edge, appearing and vanishing get cheaper (1 cell diameter)

# The weights of the energies. Training from truth starts at these, and learns them.
w_det: null # counts (1)
w_tr: null # transitions (1)
w_div: null # divisions (1)
w_app: null # appearing (4)
w_van: null # vanishing (7)

refine: false # true lets it drop and cut the objects of masks=
gap: 0.002 # the solver stops when it has proved that the energy is within this share of the optimum
seconds: 600 # or after this time, with its best solution so far
