root: null # a folder with frames in 01 and true tracks in 01_GT/isbi.xml, and so on; null simulates
train: null # sequence names in quotes, such as ['01']; null is all that are not in val
val: [] # sequences to validate on, in place of the end of each movie
held_back: 0.3 # the share of each movie's frames that no stage trains on
axes: null
channel: null
pixel_size: null # µm

# With no root, a simulated movie for each SNR and density
scenario: vesicle
snr: [1, 2, 4, 7]
density: [low, medium]
frames: 60
side: 192 # px
