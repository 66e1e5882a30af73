#!/bin/bash
# PyTorch training beside torch used directly, for equal results and for time
# shellcheck disable=SC2154,SC2034 # see script/parts.sh

python=${PYTHON:-python3}
export PYTHONPATH=$here/python${PYTHONPATH:+:$PYTHONPATH} DEVMUX_TORCH_CACHE=$torch_cache
export PYTHONDONTWRITEBYTECODE=1

# Usage: torch_bench CASE. It exits with 1 both for a miss and for an error, so the rows decide.
torch_bench() {
    local status=0
    limited "$python" -m devmux.torch.bench --runs 1 --rounds 9 "$1" || status=$?
    detail=$(sed -nE 's/  +/  /g; /( ok|MISSED|DIFFERENT|is not installed)$/p' "$log")
    case $detail in
    '' | *DIFFERENT) return 1 ;;
    *'is not installed') verdict=SKIPPED ;;
    *MISSED*) verdict=MISSED && ! grep -q '^Traceback' "$log" ;;
    *) return $status ;;
    esac
}

if ! about=$(timeout 120 "$python" -c 'import numpy, torch
print(torch.__version__, "host", "hip" if torch.version.hip else "cuda" * bool(torch.version.cuda))' 2>&1); then
    record SKIPPED - torch "${about##*$'\n'}"
    return
fi
about=${about##*$'\n'}
record node - - "torch ${about%% *}, under $("$python" --version)"

# cuBLAS chooses its algorithms by the workspace, so both sides get the same.
export CUBLAS_WORKSPACE_CONFIG=:4096:8
start_daemon || record FAILED - daemon "it did not start again"
for device in "${devices[@]}"; do
    if [[ " $about " != *" ${device%:*} "* ]]; then
        record SKIPPED "$device" torch "torch ${about%% *} has no kernels for it"
        continue
    fi
    # The first also compiles the device and the plugin.
    step "$device" torch-same 400 torch_bench same
    step "$device" torch-plain 120 torch_bench plain
    for name in resnet gpt; do
        ! is_gpu "$device" || step "$device" "torch-$name" 120 torch_bench "$name"
    done
done
