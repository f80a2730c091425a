#!/usr/bin/env bash
# Asks a GPU which code it loads for each line of mixes.txt. The two steps may run on different machines.
#   record.sh build FOLDER                  needs nvcc 12.9, the last that knows compute_60
#   record.sh run FOLDER > recording.txt    needs a GPU
set -euo pipefail
here=$(dirname "$0") step=$1 folder=$2

# Only PTX leaves something in the driver's cache of compiled code.
answer() {
  local cache words
  cache=$(mktemp -d)
  words=$(CUDA_CACHE_PATH=$cache CUDA_FORCE_PTX_JIT=$2 timeout 30 "$1")
  if [[ $words == none* ]]; then echo "$words"
  elif [[ -n $(find "$cache" -type f ! -name index) ]]; then echo "ptx $words"
  else echo "cubin $words"
  fi
  rm -r "$cache"
}

if [[ $step == run ]]; then
  echo "# $(nvidia-smi --query-gpu=name,compute_cap,driver_version --format=csv,noheader)"
  echo "# nvcc's flags | what ran | what ran with CUDA_FORCE_PTX_JIT=1"
fi
number=0
while read -r flags; do
  program=$folder/$((++number))
  if [[ $step == build ]]; then
    nvcc -Wno-deprecated-gpu-targets $flags "$here/probe.cu" -o "$program"
  else
    echo "$flags | $(answer "$program" 0) | $(answer "$program" 1)"
  fi
done < "$here/mixes.txt"
