#!/usr/bin/env bash
# Runs dempt on all the workers of a Cloud TPU slice.
#
# Usage: tpu.sh [OPTIONS] COMMAND
#
#   create --type TYPE --runtime VERSION [--spot] [-- GCLOUD_FLAGS...]
#                        queue a request for a slice, and wait until it is there
#   setup                install this checkout on every worker, with HF_TOKEN if that is set
#   train|decode|score ARGS...
#                        start a job, which outlives the connection
#   logs                 follow the job's output until it ends
#   stop                 send the job SIGTERM, on which train saves
#   resume               replace a preempted slice, set it up, and repeat the last train
#   delete               delete the slice and its request
#
#   --name NAME          the slice and its queued resource (TPU_NAME)
#   --zone ZONE          its zone (TPU_ZONE)
#   --project PROJECT    its project (TPU_PROJECT, or gcloud's default)
#   --poll SECONDS       how often to ask about a queued request (30)
#   --dry-run            print the commands and run nothing
set -eo pipefail
here=$(CDPATH='' cd "$(dirname "$0")" && pwd)
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$here/common.sh"

queued() { run gcloud compute tpus queued-resources "$@" "${place[@]}"; }
everywhere() { run gcloud compute tpus tpu-vm "$@" --worker=all "${place[@]}"; }
remote() { everywhere ssh "$name" "--command=$(quote "$@")"; }
worker() { remote bash dempt/source/launch/tpu-worker.sh "$@"; }

# Sets `state` to the request's state. It uses gcloud's list, because describe fails alike when
# the request is gone and when the call itself goes wrong.
read_state() {
    state=$(queued list '--format=value(name.basename(),state.state)' |
        awk -v name="$name" '$1 == name { print $2 }') || fail "cannot read the state of $name"
    state=${state:-ABSENT}
}

# wait_while PATTERN DRY_RUN_STATE: polls until the request's state no longer matches PATTERN.
wait_while() {
    local reported=''
    if $dry_run; then state=$2; return; fi
    while read_state; [[ $state =~ ^($1)$ ]]; do
        [ "$state" = "$reported" ] || say "$name is $state; waiting"
        reported=$state
        sleep "$poll"
    done
}

wait_until_active() {
    wait_while 'CREATING|ACCEPTED|WAITING_FOR_RESOURCES|PROVISIONING' ACTIVE
    [ "$state" = ACTIVE ] || fail "$name is $state, not ACTIVE"
}

# remember NAME WORDS...: saves the words on this machine, for resume.
remember() {
    $dry_run && return
    mkdir -p "$memory"
    printf '%s\0' "${@:2}" >"$memory/$1"
}

# recall NAME: sets the array `words` to what remember saved under NAME.
recall() {
    local word
    [ -f "$memory/$1" ] || refuse "nothing to resume: no $1 for $name has run from this machine"
    words=()
    while IFS= read -r -d '' word; do words+=("$word"); done <"$memory/$1"
}

# Writes the checkout to standard output as a gzipped tar, without the files that git ignores.
pack() {
    local file
    cd "$here/.."
    # Git still lists a tracked file that was deleted.
    git ls-files -z --cached --others --exclude-standard | while IFS= read -r -d '' file; do
        if [ -f "$file" ] || [ -L "$file" ]; then printf './%s\0' "$file"; fi
    done | COPYFILE_DISABLE=1 tar -czf - --null -T -
}

make_scratch() {
    scratch=SCRATCH
    $dry_run && return
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

set_up() {
    local files=("$1" "$here/tpu-worker.sh")
    if [ -n "${HF_TOKEN-}" ]; then
        files+=("$scratch/token")
        $dry_run || (umask 077 && printf %s "$HF_TOKEN" >"$scratch/token")
    fi
    remote sh -c 'umask 077 && rm -rf dempt/upload && mkdir -p dempt/upload'
    everywhere scp "${files[@]}" "$name:dempt/upload/"
    remote bash dempt/upload/tpu-worker.sh install
}

start() {
    # Checks all workers first, so that none starts the job while another is busy.
    worker idle
    [ "$1" != train ] || remember train "$@"
    worker start "$@"
    $dry_run || say "started $1 on $name; follow it with the logs command"
}

resume() {
    local request
    recall create
    request=("${words[@]}")
    recall setup
    [ "${words[0]}" != token ] || [ -n "${HF_TOKEN-}" ] ||
        refuse "$name was set up with HF_TOKEN, so set it again"
    recall train
    value_of --workdir "${words[@]}"
    if ! $dry_run && [[ $value == gs://* ]] &&
        gcloud storage ls "${value%/}/finished" >/dev/null 2>&1; then
        say "training in $value has finished; nothing to resume"
        return
    fi
    wait_while 'SUSPENDING|DELETING' SUSPENDED
    case $state in SUSPENDED | FAILED) queued delete "$name" --force --quiet ;; esac
    case $state in SUSPENDED | FAILED | ABSENT) queued create "$name" "${request[@]}" ;; esac
    wait_until_active
    make_scratch
    set_up "$memory/source.tar.gz"
    start "${words[@]}"
}

name=${TPU_NAME-} zone=${TPU_ZONE-} project=${TPU_PROJECT-} poll=30 type='' runtime='' spot=false
options='name zone project poll'
parse_options "$options" '' "$@"
set -- "${rest[@]}"
action=${1-}
case $action in
    train | decode | score)
        check_command "$@"
        check_files '^(gs://.|/)' 'a gs:// path, or an absolute one that all workers share' "$@" ;;
    create)
        parse_options "$options type runtime" spot "${@:2}"
        [[ -n $type && -n $runtime ]] || refuse "create needs --type and --runtime"
        [ "${rest[0]---}" = -- ] || refuse "create does not take ${rest[0]}" ;;
    setup | logs | stop | resume | delete)
        parse_options "$options" '' "${@:2}"
        [ ${#rest[@]} -eq 0 ] || refuse "$action does not take ${rest[0]}" ;;
    *) refuse "expected a command${action:+, not $action} (see --help)" ;;
esac
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || refuse "give --name, in lower-case letters, digits and hyphens"
[[ $zone =~ ^[a-z][a-z0-9-]*$ ]] || refuse "give --zone, such as us-east5-b"
check_number poll "$poll" 0
need gcloud
place=("--zone=$zone" ${project:+"--project=$project"})
memory=${XDG_STATE_HOME:-$HOME/.local/state}/dempt_jax/tpu/${project:-default}/$zone/$name

case $action in
    create)
        request=("--node-id=$name" "--accelerator-type=$type" "--runtime-version=$runtime")
        if $spot; then request+=(--spot); fi
        request+=("${rest[@]:1}")
        queued create "$name" "${request[@]}"
        remember create "${request[@]}"
        wait_until_active ;;
    setup)
        make_scratch
        $dry_run || (pack) >"$scratch/source.tar.gz" || refuse "cannot pack the git checkout"
        set_up "$scratch/source.tar.gz"
        remember setup "${HF_TOKEN:+token}"
        # Keeps the archive, so that resume runs the same code even if the checkout changes.
        $dry_run || mv "$scratch/source.tar.gz" "$memory/" ;;
    logs | stop) worker "$action" ;;
    resume) resume ;;
    delete) queued delete "$name" --force --quiet ;;
    *) start "$@" ;;
esac
