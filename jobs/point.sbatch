#!/bin/bash
# One point of a scaling study, on nodes of its own. `gossipml scale --on slurm` submits it.
#   jobs/submit -n 1000 jobs/point.sbatch SUMMARY.json kmeans ... --json
#SBATCH --job-name=gossipml-point --exclusive
source "${GOSSIPML_JOBS:-$(dirname "$(squeue -h -j "$SLURM_JOB_ID" -o %o)")}/common.sh" || exit
trap '' USR1  # a timing cannot be resumed, so it runs to the limit
"${ON_RANKS[@]}" "${@:2}" >"$1.part" && mv -- "$1.part" "$1"
