#!/usr/bin/env bash
# Usage: racecheck.sh WARPCHECK. On a machine with a GPU, prints how many milliseconds each kernel's launch takes under
# compute-sanitizer's racecheck, and under `check` on one, two and all cores.
set -euo pipefail
warpcheck=$(realpath "$1")
cd "$(dirname "$0")"
host=$(mktemp)
trap 'rm "$host"' EXIT
nvcc -arch=sm_80 -lineinfo cuda_host.cu -o "$host"

least() {
  local rounds=$1
  shift
  for _ in $(seq "$rounds"); do timeout 20 "$@" 2>/dev/null || true; done |
    awk '/^[0-9]/ && (!least || $1 < least) { least = $1 } END { printf least ? " %.0f |" : " - |", least * 1000 }'
}

echo "| Kernel | racecheck | 1 core | 2 cores | $(nproc) cores |"
for kernel in $(grep -oP 'LAUNCH\(\K\w+' kernels.h); do
  printf '| %s |' "$kernel"
  least 1 compute-sanitizer --tool racecheck "$host" "$kernel"
  for threads in 1 2 "$(nproc)"; do least 3 "$warpcheck" check --no-rerun --threads "$threads" "$host" -- "$kernel"; done
  echo
done
