#!/bin/bash
# K-means. It takes the arguments of `gossipml kmeans`.
#   jobs/submit -n 1000 jobs/kmeans.sbatch sift.h5 -k 256 -o codebook.h5
#SBATCH --job-name=gossipml-kmeans --ntasks=4 --signal=B:USR1@120 --requeue --open-mode=append
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
fit kmeans "$@"
