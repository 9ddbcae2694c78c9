#!/usr/bin/env bash
# Runs a dempt command on GKE as a JobSet, with one pod on each host.
#
# Usage: gke.sh --image IMAGE (--tpu TYPE --topology AxB[xC] | --gpu TYPE) [OPTIONS]
#               train|decode|score ARGS...
#
#   --image IMAGE            built from launch/Dockerfile
#   --tpu TYPE               the nodes' TPU label, such as tpu-v6e-slice
#   --topology AxB[xC]       the slice's shape, in chips
#   --gpu TYPE               the nodes' GPU label, such as nvidia-h100-80gb
#   --nodes N                how many GPU nodes (1)
#   --chips N                TPU chips or GPUs in one host (4)
#   --spot                   use Spot nodes
#   --name NAME              the JobSet's name (dempt)
#   --namespace NAME         its namespace (kubectl's current one)
#   --service-account NAME   the Kubernetes account that may use your buckets (default)
#   --hf-secret NAME         a secret whose key `token` becomes HF_TOKEN
#   --grace SECONDS          how long a pod that is told to stop has to save (300)
#   --restarts N             how often the JobSet may restart (10)
#   --dry-run                print the manifest and run nothing
set -eo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "$0")/common.sh"

# Prints a YAML string. Control characters and Unicode's line ends survive only as escapes.
string() {
    local LC_ALL=C text=$1 code byte escape
    for byte in "\\" '"'; do
        escape=\\$byte
        text=${text//"$byte"/$escape}
    done
    if [[ $text == *[![:print:]]* ]]; then
        for code in {1..31} {127..159}; do
            printf -v escape '\\x%02x' "$code"
            printf -v byte %b "$escape"
            ((code < 128)) || byte=$'\xc2'$byte
            text=${text//"$byte"/$escape}
        done
        for code in 2028=$'\xe2\x80\xa8' 2029=$'\xe2\x80\xa9' feff=$'\xef\xbb\xbf'; do
            byte=${code#*=} escape=\\u${code%=*}
            text=${text//"$byte"/$escape}
        done
    fi
    printf '"%s"' "$text"
}

image='' tpu='' topology='' gpu='' nodes='' chips=4 spot=false name=dempt namespace=''
service_account=default hf_secret='' grace=300 restarts=10
parse_options \
    'image tpu topology gpu nodes chips name namespace service-account hf-secret grace restarts' \
    spot "$@"
set -- "${rest[@]}"
check_command "$@"
check_files '^gs://.' 'a gs:// path' "$@"
[ -n "$image" ] || refuse "give --image, built from launch/Dockerfile"
# Pod names start with this name, and must fit in the 63 characters of a DNS label.
[[ $name =~ ^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$ ]] ||
    refuse "--name must be at most 40 lower-case letters, digits and inner hyphens"
check_number chips "$chips"
check_number grace "$grace"
check_number restarts "$restarts" 0

annotations=''
if [[ -n $tpu && -z $gpu$nodes ]]; then
    [[ $topology =~ ^[1-9][0-9]*(x[1-9][0-9]*){1,2}$ ]] ||
        refuse "--tpu needs --topology, such as 4x4 or 2x2x4"
    total=$((${topology//x/*}))
    ((total > chips)) || chips=$total
    ((total % chips == 0)) || refuse "a $topology slice cannot be made of hosts with $chips chips"
    nodes=$((total / chips)) resource=google.com/tpu
    selectors=("cloud.google.com/gke-tpu-accelerator: $(string "$tpu")"
        "cloud.google.com/gke-tpu-topology: $(string "$topology")")
    variables=('{name: DEMPT_COORDINATOR, value: auto}')
    # A slice of several hosts is one node pool, and all the pods must land in the same one.
    ((nodes == 1)) ||
        annotations='alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool'
elif [[ -n $gpu && -z $tpu$topology ]]; then
    check_number nodes "${nodes:=1}"
    resource=nvidia.com/gpu
    selectors=("cloud.google.com/gke-accelerator: $(string "$gpu")")
    index="metadata.annotations['batch.kubernetes.io/job-completion-index']"
    variables=("{name: DEMPT_COORDINATOR, value: \"$name-workers-0-0.$name:8476\"}"
        "{name: DEMPT_PROCESSES, value: \"$nodes\"}"
        "{name: DEMPT_PROCESS_ID, valueFrom: {fieldRef: {fieldPath: \"$index\"}}}"
        '{name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}')
else
    refuse "give either --tpu with --topology, or --gpu with --nodes"
fi
tolerations=''
if $spot; then
    selectors+=('cloud.google.com/gke-spot: "true"')
    tolerations='{key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}'
fi
if [ -n "$hf_secret" ]; then
    secret="{name: $(string "$hf_secret"), key: token}"
    variables+=("{name: HF_TOKEN, valueFrom: {secretKeyRef: $secret}}")
fi
arguments=()
for word in "$@"; do
    # Kubernetes expands $(NAME) in arguments, and reads $$ as one dollar sign.
    word=${word//\$/\$\$}
    arguments+=("$(string "$word")")
done

manifest() {
    cat <<YAML
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: "$name"
  annotations: {$annotations}${namespace:+
  namespace: $(string "$namespace")}
spec:
  network: {enableDNSHostnames: true}
  failurePolicy:
    maxRestarts: $restarts
    rules:
      - {name: badInput, action: FailJobSet, onJobFailureReasons: [PodFailurePolicy]}
  replicatedJobs:
    - name: workers
      replicas: 1
      template:
        spec:
          completionMode: Indexed
          completions: $nodes
          parallelism: $nodes
          backoffLimit: 0
          podFailurePolicy:
            rules:
              - action: FailJob
                onExitCodes: {containerName: dempt, operator: In, values: [2]}
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: $grace
              serviceAccountName: $(string "$service_account")
              tolerations: [$tolerations]
              nodeSelector:
$(printf '                %s\n' "${selectors[@]}")
              containers:
                - name: dempt
                  image: $(string "$image")
                  resources:
                    limits: {$resource: $chips}
                  env:
$(printf '                    - %s\n' "${variables[@]}")
                  command: [bash, launch/gke-pod.sh]
                  args:
$(printf '                    - %s\n' "${arguments[@]}")
YAML
}

need kubectl
if $dry_run; then manifest; else manifest | kubectl apply -f -; fi
