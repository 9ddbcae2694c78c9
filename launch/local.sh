#!/usr/bin/env bash
# Runs a dempt command as several CPU processes on this machine, joined over loopback.
#
# Usage: local.sh [OPTIONS] train|decode|score ARGS...
#
#   --processes N   how many processes (2)
#   --devices D     CPU devices in each (1)
#   --port P        the coordinator's port (a free one)
#   --dry-run       print the commands and run nothing
#
# PYTHON names the interpreter (python3).
set -eo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

processes=2 devices=1 port='' python=${PYTHON:-python3}
parse_options 'processes devices port' '' "$@"
set -- "${rest[@]}"
check_command "$@"
check_number processes "$processes"
check_number devices "$devices"
[ -z "$port" ] || check_number port "$port" 1 65535
need "$python"

if [ -z "$port" ] && ! $dry_run; then
    port=$("$python" -c 'import socket
with socket.create_server(("127.0.0.1", 0)) as server: print(server.getsockname()[1])')
fi

pids=() stopping=false
# Background jobs of a script ignore SIGINT, so Ctrl-C is passed on as SIGTERM, which makes train save.
trap 'stopping=true' TERM INT

for ((id = 0; id < processes; id++)); do
    command=(env "DEMPT_COORDINATOR=127.0.0.1:${port:-FREE_PORT}" "DEMPT_PROCESSES=$processes"
        "DEMPT_PROCESS_ID=$id" JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$devices"
        "$python" -m dempt_jax "$@")
    if $dry_run; then run "${command[@]}"; else "${command[@]}" & pids+=($!); fi
done

# Polls, because bash 3.2 has no `wait -n` to tell which process ended first.
result=0
while [ ${#pids[@]} -gt 0 ]; do
    sleep 0.05 || true
    if $stopping; then
        stopping=false
        kill -TERM "${pids[@]}" 2>/dev/null || true
    fi
    for id in "${!pids[@]}"; do
        kill -0 "${pids[id]}" 2>/dev/null && continue
        status=0
        wait "${pids[id]}" || status=$?
        unset "pids[id]"
        # Status 75 only means that another process was lost, so that one's status replaces it.
        if ((status != 0 && (result == 0 || result == 75))); then result=$status; fi
    done
done
exit "$result"
