# The particle tracker's U-Net
widths: [16, 24]
crop: 48 # px
batch_size: 16
lr: 0.003
