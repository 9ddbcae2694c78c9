# shellcheck shell=bash
# Shared by the scripts in this folder. All of it must run in bash 3.2, which macOS ships.

dry_run=false
# Stops bash 5.2 from treating \ and & specially in the replacement of ${text//old/new}.
shopt -u patsub_replacement 2>/dev/null || true

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
fail() { say "$@"; exit 1; }
refuse() { say "$@"; exit 2; }

# Prints the comment that opens the running script, which is its help text.
show_help() { sed -n '2,${/^#/!q;s/^# \{0,1\}//;p;}' "$0"; exit 0; }

# Prints the arguments, quoted for any POSIX shell. Only bash can read what printf %q writes.
quote() {
    local LC_ALL=C word gap='' escaped="'\\''"
    for word in "$@"; do
        case $word in
            '' | *[!A-Za-z0-9_./:=@%+,-]*) word=\'${word//\'/$escaped}\' ;;
        esac
        printf '%s%s' "$gap" "$word"
        gap=' '
    done
}

# Runs a command or, with --dry-run, prints it.
run() {
    if $dry_run; then quote "$@"; echo; else "$@"; fi
}

need() { $dry_run || command -v "$1" >/dev/null || refuse "cannot find the program $1"; }

# parse_options 'VALUED NAMES' 'SWITCH NAMES' ARGS...
# Sets a variable for each leading option, and the array `rest` to all that follows them.
parse_options() {
    local _valued=" $1 " _switches=" $2 dry-run " _name _value
    shift 2
    while [ $# -gt 0 ]; do
        case $1 in
            -h | --help) show_help ;;
            --) break ;;
            -*) _name=${1#--}; _name=${_name%%=*} ;;
            *) break ;;
        esac
        if [[ $_name == *[!a-z-]* || "$_valued$_switches" != *" ${_name:-?} "* ]]; then
            refuse "unknown option $1 (see --help)"
        elif [[ $_switches == *" $_name "* ]]; then
            [[ $1 != *=* ]] || refuse "--$_name takes no value"
            _value=true
        elif [[ $1 == *=* ]]; then
            _value=${1#*=}
        else
            shift
            _value=${1-}
            [[ $_value != --* ]] || _value=
        fi
        [ -n "$_value" ] || refuse "--$_name needs a value"
        printf -v "${_name//-/_}" %s "$_value"
        shift
    done
    # shellcheck disable=SC2034  # the callers read it
    rest=("$@")
}

# check_number OPTION VALUE [LEAST [MOST]]
check_number() {
    local pattern='^(0|[1-9][0-9]{0,8})$'
    [[ $2 =~ $pattern && $2 -ge ${3:-1} && $2 -le ${4:-$2} ]] ||
        refuse "--$1 must be a whole number from ${3:-1}${4:+ to $4}, not '$2'"
}

check_command() {
    case ${1-} in
        train | decode | score) ;;
        *) refuse "expected train, decode or score${1:+, not $1} (see --help)" ;;
    esac
    local word
    for word in "$@"; do
        [ "$word" != --dry-run ] || refuse "put --dry-run before $1"
    done
}

# value_of FLAG ARGS...: sets `value` to the last value of FLAG in ARGS, or to the empty string.
# shellcheck disable=SC2034  # the callers read it
value_of() {
    local flag=$1
    value=
    while shift && [ $# -gt 0 ]; do
        case $1 in
            "$flag") value=${2-} ;;
            "$flag"=*) value=${1#*=} ;;
        esac
    done
}

# check_files PATTERN DESCRIPTION COMMAND ARGS...
# Requires an input file for decode, and an output or work folder that matches PATTERN: a remote
# job has no standard input, and what it writes must outlive its hosts.
check_files() {
    local pattern=$1 description=$2 flag=--workdir
    shift 2
    case $1 in
        score) return ;;
        decode)
            value_of --input "$@"
            [ -n "$value" ] || refuse "decode needs --input FILE"
            flag=--output ;;
    esac
    value_of "$flag" "$@"
    [[ $value =~ $pattern ]] || refuse "$1 needs $flag with $description"
}
