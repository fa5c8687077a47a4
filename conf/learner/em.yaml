# A shape prior by the modified EM algorithm (4.13, 4.14).
name: em
steps: 600 # of the optimiser; 0 keeps the start
batch_size: 2 # label maps
optimizer: adam # or sgd, which is plain gradient ascent
lr: 0.003
decay: 0.5 # the last share of the steps, over which lr falls to 0
m_steps: 1 # em: steps on each completed batch
sweeps: 1 # pcd: Gibbs sweeps before each step
restart: 0 # pcd: the oldest chain starts afresh every so many steps; 0 is never
start:
  iterations: 15 # of naive Bayes; 0 starts the fields at random near the origin
  strength: 0.03 # the fields start at this multiple of the naive-Bayes weights
  smoothing: 1 # px; blurs the atlases
