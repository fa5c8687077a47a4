# @package _global_
# What the experiments with a shape prior share. See docs/shape.md.
shape:
  latents: 18 # values of each local latent variable
  field: 9 # px; the side of its receptive field
  atlases: 12 # values of the global latent variable; 0 for objects that may lie anywhere
  side: 64 # px; with atlases every image is resized to this, and without, it is the side of a training tile
  appearance:
    gaussians: 3 # for each label and feature
    features: [grey, detail, slope] # the thesis has [grey]
    by_place: true # with atlases, learn what each label looks like at each place; the thesis does not
  inference:
    weight: 1 # of the image's scores against the prior
    rounds: 1 # of fitting the appearance and sampling; 0 uses the atlases alone
    sweeps: 32 # in a round
    chains: 2 # for each image
    certain: 0.99 # a label is clamped where the atlases give it this chance
    likely: 0.8 # and gives the first appearance where they give it this share of its highest chance

# Options of the trackers
stages: null
max_gap: null
