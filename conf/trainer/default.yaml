# Arguments of Lightning's Trainer for the detector. Add others as +trainer.NAME=VALUE.
devices: 1
strategy: auto
precision: 32-true
