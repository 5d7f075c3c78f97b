# Site settings for `harness sweep --cluster slurm`. Copy to ~/.config/dask/harness.yaml, or name
# the file in DASK_CONFIG. Every line is optional. `--dry-run` prints the job script.
jobqueue:
  slurm:
    queue: null # the partition; null is the site's default
    account: null
    walltime: "01:00:00" # in quotes; a job that reaches it is replaced
    cores: 1 # workers per job; use a node's core count where nodes are allocated exclusively
    memory: null # for each job, as in 16GiB; null is 2 GiB a core
    interface: null # the network between this machine and the nodes, as in ib0

    # Lines that run before the worker starts.
    job-script-prologue: []
    #  - module load ffmpeg
    #  - export TMPDIR=/scratch/$USER

    # More options for sbatch.
    job-extra-directives: []
    #  - --qos=short

    # More options for the jobs of tasks that declare GPUs. They override those above. Unless one
    # requests GPUs, --gres=gpu:{gpus} is added, where {gpus} is the declared number.
    gpu-directives: []
    #  - --partition=gpu
    #  - --mem=16G

    # A directory that the nodes can read and write, for the sweep's TLS key and the jobs' logs.
    # Both are removed when the sweep ends. null is ~/.local/state/diarization-harness.
    shared-temp-directory: null
    log-directory: null # if set, the logs are written there and not removed

    # Options of Dask's scheduler, such as a fixed port that the firewall allows.
    scheduler-options: {}
    #  port: 8786

harness:
  worker-timeout: 1 hour # fail after this long without any worker
  max-gpu-workers: 4 # the most jobs with GPUs
