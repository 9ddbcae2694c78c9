#!/usr/bin/env bash
# The part of tpu.sh that runs on each worker, in ~/dempt.
set -eo pipefail
cd ~/dempt
base=$PWD

# Takes this worker's lock, or fails. A job inherits the lock, and so holds it until it ends.
lock() {
    exec 9>>lock
    flock -n 9 || { echo "[$HOSTNAME] a job is running: wait for it, or stop it" >&2; exit 1; }
}

action=$1
shift
case $action in
    install)
        trap 'rm -rf "$base/upload"' EXIT
        lock
        rm -rf source token installed pid
        mkdir source
        tar -xzf upload/source.tar.gz -C source
        if [ -f upload/token ]; then mv upload/token token; fi
        # The image's own Python may be older than 3.11, and uv fetches a newer one.
        [ -x uv/bin/uv ] || python3 -m pip install --quiet --target uv uv
        [ -x venv/bin/python ] || uv/bin/uv venv --quiet --python 3.12 venv
        uv/bin/uv pip install --quiet --python venv/bin/python --torch-backend cpu \
            --reinstall-package dempt-jax './source[convert]' 'jax[tpu]'
        touch installed ;;
    idle)
        lock
        [ -f installed ] || { echo "[$HOSTNAME] setup has not succeeded here" >&2; exit 1; } ;;
    start)
        lock
        rm -f pid status
        if [ -f log ]; then mv log log.previous; fi
        setsid bash source/launch/tpu-worker.sh supervise "$@" </dev/null >log 2>&1 &
        # Waits until the job has detached, so that closing the SSH connection does not end it.
        until [ -s pid ]; do kill -0 $! || [ -s pid ]; sleep 0.02; done ;;
    supervise)
        if [ -f token ]; then HF_TOKEN=$(<token); export HF_TOKEN; fi
        cd source
        DEMPT_COORDINATOR=auto PYTHONUNBUFFERED=1 "$base/venv/bin/python" -m dempt_jax "$@" &
        echo $! >"$base/pid"
        status=0
        wait $! || status=$?
        echo "$1 ended with status $status"
        echo "$status" >"$base/status" ;;
    logs)
        [ -f log ] || { echo "[$HOSTNAME] no job has run here" >&2; exit 1; }
        flock -s lock true >/dev/null 2>&1 &
        tail -n +1 -f -s 0.1 --pid=$! log | sed -u "s/^/[$HOSTNAME] /"
        [ -f status ] || { echo "[$HOSTNAME] the job was killed" >&2; exit 1; }
        exit "$(<status)" ;;
    stop)
        # Without a job, the recorded process id may belong to something else by now.
        if [ -s pid ] && ! flock -n -s lock true; then kill -TERM "$(<pid)" || true; fi ;;
esac
