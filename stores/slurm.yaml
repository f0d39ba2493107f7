# A SLURM queue for `qlaunch -q`, with or without -r. Each submission runs one job, the reserved
# one if there is one, and then others until none is ready.
_fw_name: CommonAdapter
_fw_q_type: SLURM
job_name: thermaflow
nodes: 1
ntasks_per_node: 8 # MPI ranks for `srun vasp_std` or `srun pw.x`; other jobs use them as threads
walltime: '04:00:00'
queue: null # your partition
account: null
pre_rocket: |
  # Activate the environment that has thermaflow here.
  export OMP_NUM_THREADS=$SLURM_CPUS_ON_NODE NUMBA_NUM_THREADS=$SLURM_CPUS_ON_NODE
rocket_launch: rlaunch -l ~/.thermaflow/launchpad.yaml -w ~/.thermaflow/worker.yaml singleshot
# No job starts after three hours, which leaves the last one an hour.
post_rocket: rlaunch -l ~/.thermaflow/launchpad.yaml -w ~/.thermaflow/worker.yaml rapidfire --timeout $((10800 - SECONDS))
