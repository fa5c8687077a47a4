# How Conservation Tracking learns from complete truth.
megapixels: 50 # of working frames, for the count and division forests and the weights

# Structured learning of the weights
steps: 100 # 0 keeps the weights as they are given
clip: 8 # frames that a step solves
lr: 0.15 # of Adam, on the weights' logarithms
