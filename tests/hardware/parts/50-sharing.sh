#!/bin/bash
# priorities, weights and caps, beside the driver's own time-slicing
# shellcheck disable=SC2154,SC2034 # see script/parts.sh

bench_group sharing 1 # five runs would not fit in a part
