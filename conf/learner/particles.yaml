name: particles
lr: 0.02
steps: 60 # of expected loss decrease
check_every: 10 # steps between new runs of the sampler, and checks on held-back frames
