#!/bin/bash
# suspending and waking a job, with the time for 1 GiB; and a reservation beside a burst
# shellcheck disable=SC2154,SC2034 # see script/parts.sh

movable=()
for device in "${devices[@]}"; do
    step "$device" reservation 90 suite trials reservation/
    if [[ $(timeout 8 devctl show "$device") =~ Fallback\ +suspension: ]]; then
        record SKIPPED "$device" suspension "its driver cannot move a job's memory"
    else
        step "$device" suspension 90 suite trials suspension/
        movable+=("$device")
    fi
done
devices=("${movable[@]}")
bench_group swapping 3
