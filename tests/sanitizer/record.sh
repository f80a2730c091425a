#!/usr/bin/env bash
# Runs the labelled programs on a GPU, alone and under each of compute-sanitizer's tools.
# Those for compute_60 are left out, since nvcc 13 cannot build them.
#   record.sh build FOLDER
#   record.sh run FOLDER
#   record.sh tabulate FOLDER > recording.txt
#   record.sh count recording.txt            the table in docs/compute-sanitizer.md
set -euo pipefail
programs=$(dirname "$0")/../programs step=$1 folder=$2
gpu=${GPU:-90} seconds=20 tools=(alone memcheck racecheck synccheck initcheck)
names=$(cd "$programs" && grep -L '^// arch: compute_60' */*.cu | sed 's/\.cu$//')

build() {
  mkdir -p "$(dirname "$folder/$1")"
  nvcc -w -lineinfo "-arch=sm_$gpu" "$programs/$1.cu" -o "$folder/$1"
}

run() {
  local tool=$1 program=$folder/$2 status=0 under=(compute-sanitizer --tool "$1" --check-exit-code no)
  case $tool in
    alone) under=() ;;
    memcheck) under+=(--padding 256) ;;
    racecheck) if [[ $help == *--racecheck-deadlock-timeout* ]]; then under+=(--racecheck-deadlock-timeout 8000); fi ;;
    initcheck) if [[ $help == *--initcheck-address-space* ]]; then under+=(--initcheck-address-space all); fi ;;
  esac
  timeout -k 2 "$seconds" "${under[@]}" "$program" > "$program.$tool.log" 2>&1 < /dev/null || status=$?
  echo "status $status" >> "$program.$tool.log"
}

result() {
  local log=$folder/$2.$1.log
  if grep -qE 'ERROR SUMMARY: [1-9]|Deadlock detected|RACECHECK SUMMARY.*\([1-9]' "$log"; then echo error
  elif grep -qE 'RACECHECK SUMMARY.*, [1-9]' "$log"; then echo warning
  elif grep -qE '^status (124|137)$' "$log"; then echo hangs
  elif [[ $1 == alone ]]; then grep -q '^status 0$' "$log" && echo passes || echo fails
  elif grep -q 'SUMMARY: 0' "$log"; then echo silent
  else echo broke
  fi
}

export -f build run
export programs folder gpu seconds help
case $step in
  build) echo "$names" | xargs -P "$(nproc)" -n 1 bash -c 'build "$@"' _ ;;
  run)
    help=$(compute-sanitizer --help)
    echo "$(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader), nvcc $(nvcc --version | grep -o 'V[0-9.]*$')," \
      "compute-sanitizer $(compute-sanitizer --version | grep -oE '[0-9]{4}(\.[0-9]+)+')" > "$folder/machine.log"
    for name in $names; do printf "%s $name\n" "${tools[@]}"; done | xargs -P 8 -n 2 bash -c 'run "$@"' _ ;;
  tabulate)
    echo "# $(cat "$folder/machine.log")"
    echo "# program ${tools[*]}"
    for name in $names; do
      printf '%-48s' "$name"
      for tool in "${tools[@]}"; do printf ' %-7s' "$(result "$tool" "$name")"; done
      echo
    done | sed 's/ *$//' ;;
  count)
    echo "label programs go-wrong-alone errors only-warnings"
    grep -v '^#' "$folder" | while read -r name results; do
      echo "$(sed -n 's|^// expect: \([a-z-]*\).*|\1|p' "$programs/$name.cu") $results"
    done | awk '{ all[$1]++; wrong[$1] += $2 != "passes"; if (/ error/) errors[$1]++; else if (/ warning/) warnings[$1]++ }
      END { for (label in all) print label, all[label], wrong[label], errors[label] + 0, warnings[label] + 0 }' | sort ;;
esac
