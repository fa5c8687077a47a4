# @package _global_
# The model that ships in the package, from simulated movies alone.
steps: 3000
learner:
  steps: 200
data:
  simulated: 16
  border: 0
detector:
  working_diameter: 18.2
  options:
    widths: [16, 24, 32]
  augmentation:
    mottling: 0.15
    shading: 0.3 # or bumps in the background pass for faded cells
