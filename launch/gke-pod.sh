#!/usr/bin/env bash
# Runs a dempt command as a pod's first process. After SIGTERM, train ends with status 0, which
# Kubernetes would take for success, so this script exits with 75 to make the JobSet restart.
stopped=false
python3 -m dempt_jax "$@" &
child=$!
trap 'stopped=true; kill -TERM "$child" 2>/dev/null' TERM

# A signal ends the wait early, with a status that is not the child's.
while kill -0 "$child" 2>/dev/null; do wait "$child"; done
wait "$child"
status=$?
if $stopped && ((status == 0)); then exit 75; fi
exit "$status"
