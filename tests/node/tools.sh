#!/bin/bash
# What every step has.
#
# To try one again: make test-node ONLY=NAME. The package is rebuilt only if its sources have changed.
# A slow step also has what packages-slow lists, and starts and stops the services that it needs.
# It gets PyTorch with one line:
#
#     use_torch
#     as alice devctl exec -- python train.py
set -Eeuo pipefail
# shellcheck source=/dev/null
. tests/service/cases.sh
page=/given/docs/operations.md
policy=/etc/devmux/devmux.conf
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR

# Under emulation, a start of the daemon can take longer than a job usually waits.
export DEVMUX_TIMEOUT=5min

# Usage: as USER COMMAND...
as() {
    setpriv --reuid "$1" --regid "$1" --init-groups env HOME="/home/$1" "${@:2}"
}

# Usage: has PART TEXT
has() {
    [[ $2 == *"$1"* ]] || { printf 'wanted: ...%s...\ngot: %s\n' "$1" "$2" && false; }
}

# Usage: fails PART COMMAND...   it must fail, and say that
fails() {
    local said
    if said=$("${@:2}" 2>&1); then said="a success: ${said//"$1"/}"; fi
    has "$1" "$said"
}

# Usage: block HEADING [N]   prints the page's first or Nth block of code under that heading
block() {
    awk -v heading="$1" -v wanted="${2:-1}" '
        /^```/ { inside = !inside; count += inside; next }
        !inside && sub(/^#+ /, "") { here = $0 == heading; count = 0 }
        inside && here && count == wanted' $page | grep .
}

# Runs the lines of its input as the administrator, who has sudo.
follow() {
    local lines
    lines=$(grep .)
    as admin env PATH="/given/tests/node/bin:$PATH" bash -ec "$lines" </dev/null
}

# Usage: quoted COMMAND   runs, as root, a command that the page gives in its text
quoted() {
    grep -qF "\`$1\`" $page || { echo "the page no longer says: $1" >&2 && return 1; }
    eval "$1"
}

# Usage: try_job NAME USER ARGUMENT...   a node-job in the background, which prints to /tmp/NAME
try_job() {
    rm -f "/tmp/$1" # in /tmp, not even root may overwrite what an earlier step's user left
    : >"/tmp/$1"
    as "$2" node-job "${@:3}" >>"/tmp/$1" 2>&1 &
}

# The same, and waits until it has done its work.
start_job() {
    try_job "$@"
    job_says "$1" ok
}

# Usage: job_says NAME PART   of its next line
declare -A lines_heard=()
job_says() {
    local line=$((${lines_heard[$1]:-0} + 1))
    lines_heard[$1]=$line
    while [ "$(wc -l <"/tmp/$1")" -lt $line ]; do sleep 0.5; done
    has "$2" "$(sed -n ${line}p "/tmp/$1")"
}

# Usage: still_counts NAME   of the only job that was started with "count"
still_counts() {
    kill -USR1 "$(pgrep -xf 'node-job [0-9]+ count')" || { cat "/tmp/$1" && false; }
    job_says "$1" ok
}

# Usage: property NAME [UNIT]
property() {
    systemctl show --value --property "$1" "${2:-devmux}"
}

# Usage: is STATE [UNIT]
is() {
    [ "$(property ActiveState "${@:2}")" = "$1" ]
}

# Usage: install_package SUFFIX SCRIPT   with that added to its version, and sed run on its devmuxd
install_package() {
    rm -rf /tmp/new
    dpkg-deb --raw-extract build/devmux_*.deb /tmp/new
    sed -i "/^Version:/s/\$/$1/" /tmp/new/DEBIAN/control
    LC_ALL=C sed -i "$2" /tmp/new/usr/bin/devmuxd
    dpkg-deb -Znone --build /tmp/new devmux_NEW.deb
    block Upgrade | follow 2>&1 | tee /tmp/installation
}

# Kills the supervisor, and waits for the one that systemd starts.
crash() {
    local restarts
    restarts=$(property NRestarts)
    kill -KILL "$(property MainPID)"
    until [ "$(property NRestarts) $(property ActiveState)" = "$((restarts + 1)) active" ]; do
        if is failed; then return 1; fi
        sleep 1
    done
}

# After a stop. The executors' unit ends a moment after the service.
nothing_is_left() {
    wait_until is inactive devmux-executors
    expect "$(pgrep --list-full '^devmux' || true)" ''
    expect "$(find /sys/fs/cgroup /tmp /var/tmp -type d -name '*devmux*.service*' ! -name '*metrics*')" ''
    expect "$(find /run/devmux /run/devmux-admin ! -type d ! -name devmux.sock)" ''
}

# This step's log, once the journal has all of it.
cursor=$(journalctl --lines 0 --show-cursor | sed -n 's/^-- cursor: //p')
logged() {
    journalctl --sync
    journalctl --after-cursor "$cursor" --output cat --unit devmux
}

# Adds its input to the policy until the step ends.
amend_policy() {
    [ -e /tmp/shipped.conf ] || cp $policy /tmp/shipped.conf
    cat >>$policy
}

# PoCL is slow to load and to compile under emulation, so a step has it only by asking.
use_pocl() {
    amend_policy </dev/null
    cp /etc/OpenCL/pocl.icd /etc/OpenCL/vendors
    restart
    export DEVMUX_DEVICE=opencl:0
}

# Prints the settings with which a daemon runs PyTorch's operators, on `host`.
torch_settings() {
    printf '[daemon]\nplugins = %s\nexecutor_paths = /opt/torch/packages\n' /opt/torch/plugins/*
}

# Gives everyone's `python` torch and devmux, and gives the service their settings until the step
# ends. As on any node, "cuda" is devmux only under `devctl exec` or with DEVMUX_TORCH=cuda.
# tests/node/torch has compiled the C++, and tests/node/run calls it only for a step that says this.
use_torch() {
    if [ ! -d /opt/torch ]; then
        cp -r torch /opt
        mount --mkdir --read-only /dev/vdc /opt/torch/packages
        printf '/opt/torch/%s\n' packages containers >"$(python -c \
            'import site; print(site.getsitepackages()[0])')/torch.pth"
    fi
    torch_settings | amend_policy
    start_afresh
}

# Usage: restart   it clears systemd's count of starts, which a step can run up faster than a person
restart() {
    systemctl reset-failed 'devmux*'
    systemctl restart devmux
}

# Unlike a restart, this keeps no executor.
start_afresh() {
    systemctl --quiet stop devmux
    restart
}

tidy_up() {
    trap - ERR
    # shellcheck disable=SC2046 # one word for each
    kill $(pgrep -x node-job) 2>/dev/null || true
    rm -f /etc/OpenCL/vendors/pocl.icd
    [ ! -e /tmp/shipped.conf ] || { mv /tmp/shipped.conf $policy && start_afresh; }
}
trap tidy_up EXIT
