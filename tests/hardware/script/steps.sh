#!/bin/bash
# Steps, and the kinds of step that several parts have. A step's function runs its program through
# `limited`, and sets `detail`. It passes by returning 0, unless it sets another `verdict`.
# shellcheck disable=SC2154 # `check` and the other scripts share the variables

# Usage: keep_log TITLE FILE. Its start and its end, so that the log stays small enough to take away.
keep_log() {
    local most=$((64 * 1024))
    echo "==== $part: $1"
    head -c $most "$2"
    tail -c +$((most + 1)) "$2" | tail -c $most
} >>"$results/log.txt"

# Usage: step DEVICE NAME SECONDS FUNCTION [ARGUMENT...]
step() {
    local device=$1 name=$2 seconds=$3 log=$scratch/step.log detail='' verdict=passed ran_out=''
    local limit=$((deadline - SECONDS))
    [[ -z $wanted_steps || $wanted_steps, == *,"$name",* ]] || return 0
    ((limit > 0)) || { record "CUT SHORT" "$device" "$name" "no time was left" && return; }
    ((limit < seconds)) || limit=$seconds
    : >"$log"
    write_report
    "${@:4}" || verdict=FAILED detail=${detail:-$(tail -n 3 "$log")}
    [[ -z $ran_out || $detail == *failed:* ]] || verdict="CUT SHORT"
    [ -z "$ran_out" ] || detail="stopped after $limit s. $detail"
    keep_log "$device $name" "$log"
    record "$verdict" "$device" "$name" "$detail"
}

limited() {
    local start=$SECONDS status=0
    DEVMUX_DEVICE=$device timeout --kill-after=5 "$limit" "$@" >"$log" 2>&1 </dev/null &
    wait $! || status=$?
    ((status == 0 || SECONDS - start < limit)) || ran_out=yes
    return $status
}

# Usage: suite PROGRAM [NAME_FRAGMENT...], for a program of Check's tests.
suite() {
    local status=0 each=$scratch/tests.log failures line
    : >"$each"
    CK_LOG_FILE_NAME=$each limited "$here/bin/$1" "${@:2}" || status=$?
    while read -r line; do
        record SKIPPED "$device" "$name" "${line#skipped }"
    done < <(grep '^skipped ' "$log")
    detail=$(grep -E '^[0-9]+ passed' "$log") || detail=$(tail -n 1 "$log")
    failures=$(grep -E '^[^ ]+:[0-9]+:[FE]:' "$each" | head -n 5 | cut -c1-300)
    [ -z "$failures" ] || detail+=$'\nfailed: '${failures//$'\n'/$'\nfailed: '}
    return $status
}

# Usage: bench CASE [RUNS]. It goes by the median run, and says if the runs leave that unsure.
bench() {
    local against direct devmux ratio target met interval
    limited devmux-bench --runs "${2:-5}" "$1" || return
    IFS='|' read -r _ against direct _ devmux _ ratio target met interval _ < <(grep "^$1 " "$log" | sed -E 's/  +/|/g')
    [[ $met == *yes* || $met == *no* || $met == - ]] || return
    detail=$devmux
    [ "$devmux" != - ] || detail=$(grep -o 'no figure through devmux.*' "$log" || echo 'no figure')
    [ "$against" = - ] || detail+=", $against $direct, ratio $ratio"
    [ "$target" = - ] || detail+="; target $target"
    [[ $met != unsure* || $interval == - ]] || detail+="; unsure, $interval"
    [[ $met != *no* ]] || verdict=MISSED
}

# Usage: bench_group GROUP [RUNS]. A step for each case, so that one's failure leaves the others.
bench_group() {
    local device name
    for device in "${devices[@]}"; do
        for name in $(devmux-bench --help | sed -n "/^$1\$/,/^\$/{/unless named/d;s/^  \(\S*\).*/\1/p}"); do
            step "$device" "$name" 90 bench "$name" "${2:-}"
        done
    done
}
