#!/usr/bin/env bash
# The batch script of slurm.sh. Slurm runs a copy from its own folder, so it must stand alone.
python=$1 restarts=$2 workdir=$3
shift 3

finished() {
    case $workdir in
        gs://*) "$python" -c 'import sys; from etils import epath
sys.exit(not epath.Path(sys.argv[1], "finished").exists())' "$workdir" ;;
        *) [ -e "$workdir/finished" ] ;;
    esac
}

hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST") || exit
export DEMPT_COORDINATOR=${hosts%%$'\n'*}:$((20000 + SLURM_JOB_ID % 10000))
export DEMPT_PROCESSES=$SLURM_JOB_NUM_NODES PYTHONUNBUFFERED=1

# Slurm sends the time limit's warning only to the tasks. So a SIGTERM to this script means that
# Slurm is ending the job, and will itself decide whether to requeue it. Bash runs the trap only
# after srun returns, so train can still save.
ending=false
trap 'ending=true' TERM

# When a task is lost, the others end by themselves. --kill-on-bad-exit=0 keeps Slurm from killing
# them, which would hide their exit statuses.
# shellcheck disable=SC2016  # each task expands its own number
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=0 \
    --export=ALL bash -c 'DEMPT_PROCESS_ID=$SLURM_PROCID exec "$@"' task \
    "$python" -m dempt_jax "$@"
status=$?

if [ "$1" != train ] || $ending; then exit "$status"; fi
if ((status == 0)); then
    finished && exit 0
    status=75
fi
# srun reports the highest status, so a task that died of a signal hides the others' 75.
((status == 75 || status > 128)) || exit "$status"
if ((${SLURM_RESTART_COUNT:-0} < restarts)); then
    echo "Training has not finished; requeueing job $SLURM_JOB_ID." >&2
    scontrol requeue "$SLURM_JOB_ID"
else
    echo "Training has not finished after $restarts restarts; submit it again to go on." >&2
fi
exit "$status"
