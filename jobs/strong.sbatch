#!/bin/bash
# Strong scaling from 1 to 1000 ranks: the same rows on each count. It takes the arguments of `gossipml scale`.
#   jobs/submit jobs/strong.sbatch --rows 100000000 -o strong
#SBATCH --job-name=gossipml-strong --ntasks=1 --signal=B:USR1@120 --requeue --open-mode=append
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
study strong "$@"
