# @package _global_
# The model that ships in the package, from simulated movies and the still images of BBBC038 alone.
steps: 24000
data:
  nuclei: data/stage1_train
  simulated: 64
  border: 0
detector:
  flatten: true
  any_size: true
  working_diameter: 17
  megapixels: 220
  crop: 3.8
  augmentation:
    turning: 1
    zoom: 0.5
    foreground: 0.1
    dimming: 0.5
    mottling: 0.3
    shading: 0.15 # or bumps in the background pass for faded cells
learner:
  megapixels: 2000
  potentials:
    rejoin: true # or a cell that looks split for a frame or two can stay divided
    at_edge: 0.007 # or cells that have left live on along the edge
  logistic_steps: 3000
