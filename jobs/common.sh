# What the job scripts share. SLURM runs a copy of a script, which so has to ask where this folder is.
GOSSIPML_JOBS=$(dirname "${BASH_SOURCE[0]}")
export GOSSIPML_JOBS
source "$GOSSIPML_JOBS/site.sh"
prepare || exit

export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}
# Ranks end together, so those still there a minute after the first are waiting for one that has died.
ON_RANKS=(srun ${MPI_TYPE:+"--mpi=$MPI_TYPE"} --cpu-bind=cores "--cpus-per-task=$OMP_NUM_THREADS" --wait=60 gossipml)

# Run a command and give its status. Pass the time-limit signal on, and requeue if that stopped it.
requeueing() {
  local child status signalled=
  trap 'signalled=1; kill -USR1 "$child"' USR1
  "$@" &
  child=$!
  while kill -0 "$child" 2>/dev/null; do wait "$child"; done  # a signal cuts `wait` short
  wait "$child"
  status=$?
  # 75: the state is saved. Above 128: the signal came before there was any.
  if [[ $signalled ]] && ((status == 75 || status > 128)) && ((SLURM_RESTART_COUNT < MOST_REQUEUES)); then
    scontrol requeue "$SLURM_JOB_ID"
  fi
  return "$status"
}

# A gossipml command on all ranks. A --checkpoint among its arguments wins over the job's own, and is kept.
fit() {
  local saved=checkpoint-$SLURM_JOB_ID
  requeueing "${ON_RANKS[@]}" "$1" --checkpoint "$saved" "${@:2}" || return
  rm -f "$saved"/checkpoint*.h5
  [[ ! -d $saved ]] || rmdir "$saved"
}

# A scaling study. This job only submits the points, each as a job of its own size, and reports on them.
study() {
  requeueing gossipml scale "$1" --on slurm --ranks 1,2,4,8,16,32,64,128,256,512,1000 \
    --threads "${THREADS:-1}" "${@:2}"
}
