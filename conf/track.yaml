defaults:
  - _self_
  - tracker: joint
  - override hydra/job_logging: none

input: null # a movie's file, folder or pattern, or a table of points; with neither input nor masks, a simulated movie
output: null # the result folder
overwrite: false # replace an earlier result
model: null # a model.pt; null is the bundled model
masks: null # label images to link as they are
truth: null # a truth folder such as 01_GT, to score against
pins: null # a file of corrections that the result must keep

feedback: true # false keeps the detector's first choice of cells and only links them
divisions: true
border: 0 # px; leave out objects with no pixel further than this from the edge
max_step: null # px per frame; null follows the model and the movie
max_gap: 1 # frames in a row in which a cell may go unseen
cell_diameter: null # px; give it if the cells' size differs from that in training
window: null # frames that are tracked at once; null keeps memory bounded, and short movies whole

axes: null # such as TCYX, where the file's own are missing or wrong
channel: null # its name, or its number from 0
position: null # likewise, for a file or pattern with several
foreground: null # in masks that hold classes or probabilities, the cells' class or channel
pixel_size: null # µm; one number, or [z, y, x]
frame_interval: null # s

seed: 0
device: auto # auto, cpu or cuda

# Hydra itself writes nothing in a single run. A sweep writes OUTPUT/0, OUTPUT/1 and so on.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${output},${now:%Y-%m-%d_%H-%M-%S}}
