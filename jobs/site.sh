# Everything that differs from cluster to cluster. An empty value leaves the choice to SLURM.
ACCOUNT=
PARTITION=
TIME=01:00:00       # of one job; a job that needs longer saves its state and is requeued
NOTICE=120          # seconds before that limit at which it does so
MOST_REQUEUES=20
RANKS_PER_NODE=
THREADS=1           # cores for each rank
MPI_TYPE=pmix       # pmix for Open MPI, pmi2 for MPICH; `srun --mpi=list` shows the site's
MORE_OPTIONS=()     # for sbatch, such as (--constraint=ib --mem-per-cpu=2G)

# Put gossipml on the PATH.
prepare() {
  # module load python openmpi hdf5
  # source "$HOME/gossipml/.venv/bin/activate"
  :
}
