# A SLURM queue for `qlaunch -q`. Each submission is a worker that runs jobs until none is ready.
_fw_name: CommonAdapter
_fw_q_type: SLURM
job_name: thermaflow
nodes: 1
ntasks: 1
cpus_per_task: 8
walltime: '04:00:00'
queue: null # your partition
account: null
pre_rocket: |
  # Activate the environment that has thermaflow here.
  export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK NUMBA_NUM_THREADS=$SLURM_CPUS_PER_TASK
# No job starts after three hours, which leaves the last one an hour.
rocket_launch: rlaunch -l ~/.thermaflow/launchpad.yaml -w ~/.thermaflow/worker.yaml rapidfire --timeout 10800
