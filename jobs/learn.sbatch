#!/bin/bash
# A classifier. It takes the arguments of `gossipml learn`.
#   jobs/submit -n 1000 jobs/learn.sbatch train.h5:/X --target train.h5:/y -o model.h5
#SBATCH --job-name=gossipml-learn --ntasks=4 --signal=B:USR1@120 --requeue --open-mode=append
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
fit learn "$@"
