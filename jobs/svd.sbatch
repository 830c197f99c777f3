#!/bin/bash
# A truncated SVD. It takes the arguments of `gossipml svd`.
#   jobs/submit -n 1000 jobs/svd.sbatch sift.h5 -k 16 -o svd.h5
#SBATCH --job-name=gossipml-svd --ntasks=4 --signal=B:USR1@120 --requeue --open-mode=append
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
fit svd "$@"
