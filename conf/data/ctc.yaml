root: null # a folder in Cell Tracking Challenge layout
labels: null # a few labelled frames of one movie; root is then that movie
lineage: null # of the labels: a file like man_track.txt, or true if each cell just keeps its number
train: null # sequence names in quotes, such as ['01']; null is all that are not in val
val: [] # sequences to validate on, in place of held-back blocks
simulated: 0 # with no root, train on this many simulated movies
scenario: varied # of the simulator
nuclei: null # BBBC038's stage1_train, whose still images are added
border: null # px that the truth leaves out at the edge; null reads it from the markers
axes: null
channel: null
pixel_size: null # µm; a 3D movie without calibration needs [z, y, x]
held_back: 0.18 # the share of frames that no stage trains on
blocks: 3 # in so many blocks
