#!/bin/bash
# Weak scaling from 1 to 1000 ranks: the same rows a rank. It takes the arguments of `gossipml scale`.
#   jobs/submit jobs/weak.sbatch --rows 1000000 -o weak
#SBATCH --job-name=gossipml-weak --ntasks=1 --signal=B:USR1@120 --requeue --open-mode=append
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
study weak "$@"
