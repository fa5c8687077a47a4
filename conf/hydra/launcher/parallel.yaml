# A sweep's jobs side by side on this machine, through joblib.
defaults:
  - joblib
  - _self_

n_jobs: ${jobs_at_once:} # one for each GPU, or for every four cores
batch_size: 1
