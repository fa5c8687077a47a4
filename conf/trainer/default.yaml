checkpoint_seconds: 60 # between checkpoints, from which the same command resumes a killed run; null for none

# Arguments of Lightning's Trainer for networks and shape priors. Add others as +trainer.NAME=VALUE.
devices: 1
strategy: auto
precision: auto # bf16-mixed for networks on a GPU that has it, and otherwise 32-true
