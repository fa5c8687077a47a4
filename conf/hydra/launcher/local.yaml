# All jobs at once on this machine, through submitit: a rehearsal for Slurm. Logs go to OUTPUT/.submitit.
defaults:
  - submitit_local
  - _self_

timeout_min: 1440
stderr_to_stdout: true
