# shellcheck shell=bash
# Installs and starts what the tests need. Source it from the root of the checkout.

export DAYBOOK_CACHE=${DAYBOOK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/daybook}
readonly START_SECONDS_MAX=90
# Or the AWS CLI would compile itself at each call.
unset PYTHONDONTWRITEBYTECODE

# Holds the services' data and logs until the script ends.
scratch=$(mktemp -d)
started=()

finish() {
    local process
    for process in ${started[@]+"${started[@]}"}; do
        kill -- "-$process" 2>/dev/null || true
        wait "$process" 2>/dev/null || true
    done
    rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 130' INT TERM

fail() {
    echo "error: $*" >&2
    exit 1
}

# python_tools NAME [PYTHON]: installs tests/tools/NAME.txt in an environment of its own, and sets
# `tools` to the folder of its programs. A changed list gets a new environment.
python_tools() {
    local list=tests/tools/$1.txt environment
    environment=$DAYBOOK_CACHE/python/$1-$(cksum <"$list" | cut -d ' ' -f 1)
    if [[ ! -e $environment/installed ]]; then
        echo "Installing $list" >&2
        "${2:-python3}" -m venv --clear "$environment"
        "$environment/bin/pip" install --quiet --no-compile --requirement "$list"
        touch "$environment/installed"
    fi
    # shellcheck disable=SC2034
    tools=$environment/bin
}

# use_programs NAME...: puts these programs of the last `python_tools` ahead of the machine's own.
use_programs() {
    local name
    mkdir -p "$scratch/bin"
    for name; do ln -sf "$tools/$name" "$scratch/bin/$name"; done
    export PATH=$scratch/bin:$PATH
}

# debian_packages PACKAGE...: call it only when the program that they provide is missing.
debian_packages() {
    command -v apt-get >/dev/null || fail "the tests need $*; install it and run them again"
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [[ $(id -u) == 0 ]] || as_root=(sudo "${as_root[@]}")
    echo "Installing $*" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start NAME COMMAND...: runs it, with whatever it starts, until the script ends.
start() {
    set -m
    "${@:2}" >"$scratch/$1.log" 2>&1 </dev/null &
    set +m
    started+=("$!")
}

# wait_for NAME COMMAND...: waits until the command succeeds, or fails with the service's log.
wait_for() {
    local deadline=$((SECONDS + START_SECONDS_MAX))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "$1 did not start:"$'\n'"$(tail -n 40 "$scratch/$1.log")"
        sleep 0.2
    done
}

# use_emulator PORT: points every AWS client at it, and away from real accounts and instance metadata.
use_emulator() {
    unset "${!AWS_@}"
    export AWS_ENDPOINT_URL=http://127.0.0.1:$1 AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
        AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true \
        AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
}
