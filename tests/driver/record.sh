#!/bin/sh
# Records what the programs here print, on a machine with a GPU and nvcc. The folder for the `.out` files may be given.
set -e
cd "$(dirname "$0")"
scratch=$(mktemp -d)
for program in state work compilers; do
  nvcc -w -arch=native $program.cu -o "$scratch/$program" -lcuda -lnvrtc -lnvJitLink
  timeout 30 "$scratch/$program" > "${1:-.}/$program.out" || echo "$program failed"
done
