# A Slurm array with a GPU for each job. Logs go to OUTPUT/.submitit.
defaults:
  - submitit_slurm
  - _self_

partition: null # the cluster's default
account: null
gpus_per_node: 1 # more, with trainer=ddp; null for none
cpus_per_task: 8
mem_gb: 32
timeout_min: 120
max_num_timeout: 3 # a job that runs out of time is queued again, and training resumes
array_parallelism: 64
stderr_to_stdout: true
