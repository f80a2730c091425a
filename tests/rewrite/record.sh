#!/usr/bin/env bash
# Runs the labelled programs on a GPU: alone, hardened and provoked. warpcheck and nvcc must be on PATH.
#   record.sh prepare FOLDER [NAME...]   reports and mended sources; needs no GPU, but CUDA 12 for compute_60's programs
#   record.sh build FOLDER
#   record.sh run FOLDER > recording.txt
#   record.sh count recording.txt        the figures in docs/harden.md
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd) step=$1 folder=$(realpath "$2")
flags="-w -arch=sm_${GPU:-90}" forms="alone hardened provoked hardened-provoked mended-provoked"
# Programs whose fault is to hang are left out.
names=$(cd "$root/tests" && grep -LE '^// expect:.*(deadlock|invalid-mask|barrier-divergence)' \
  programs/{core,faults,field,correct}/*.cu rewrite/programs/*_habits.cu | sed 's/\.cu$//')

label() { sed -n "s|^// $2: ||p" "$root/tests/$1.cu"; }

role() {
  if [[ $(label "$1" also) == *harden* || $1 == *old_habits ]]; then echo lockstep
  elif [[ $(label "$1" expect) =~ ^(clean)?$ ]]; then echo clean
  else echo faulty
  fi
}

prepare() {
  local own=$folder/$1 source=$root/tests/$1.cu arch
  arch=$(label "$1" arch)
  [[ -n $(label "$1" expect) && $(role "$1") != clean && ! -e $own.json ]] || return 0
  mkdir -p "$(dirname "$own")" && cp "$root/tests/programs/harness.h" "$folder/programs"
  warpcheck check --json "$own.json" ${arch:+--arch "$arch"} "$source" &> "$own.log" || true
  if [[ $1 == *_faulty ]]; then cp "${source/_faulty/_mended}" "$own.cu"
  elif grep -q '"switches"' "$own.json"; then
    cp "$source" "$own.cu"
    (cd "$folder" && warpcheck fix --write ${arch:+--arch "$arch"} "$own.cu") &>> "$own.log" || rm "$own.cu"
  fi
}

# A form that does not apply leaves no program.
build() {
  local form=$1 own=$folder/$2 source=$root/tests/$2.cu under=()
  case $form in
    *provoked) under=(warpcheck provoke "$own.json" --); [[ -e $own.json ]] || return 0 ;;&
    hardened-provoked) [[ $(role "$2") == lockstep ]] || return 0 ;;&
    hardened*) under+=(warpcheck harden --) ;;
    mended-provoked) source=$own.cu; [[ -e $source ]] || return 0 ;;
    # Maskless shuffles do not build as they are. With no kernel chosen, they take whichever lanes are there.
    alone) if grep -qE '__(shfl(_up|_down|_xor)?|ballot)\(' "$source"; then under=(warpcheck harden --kernel-name-exclude regex=. --); fi ;;
  esac
  mkdir -p "$(dirname "$own")"
  "${under[@]}" nvcc $flags "$source" -o "$own.$form" &> "$own.$form.log" || [[ $? == 1 ]] || rm -f "$own.$form"
}

outcome() {
  local status=0
  [[ -x $1 ]] || { echo -; return; }
  timeout -k 1 10 "$1" &>> "$1.log" || status=$?
  case $status in 0) echo passes ;; 124 | 137) echo hangs ;; *) echo fails ;; esac
}

row() { echo "${1#*programs/} $(role "$1") $(for form in $forms; do outcome "$folder/$1.$form"; done | xargs)"; }

each() { xargs -P "$1" -L 1 bash -c "$2"' "$@"' _; }

export -f label role prepare build outcome row
export root folder flags forms
case $step in
  prepare) shift 2; printf '%s\n' ${@:-$names} | each "$(nproc)" prepare ;;
  build)
    nvcc $flags -DAS_PORTED "$root/tests/rewrite/programs/speed.cu" -o "$folder/speed.alone" &
    (cp -r "$root/examples/primitives" "$folder" && warpcheck harden -- make -C "$folder/primitives") &> "$folder/primitives.log" &
    { echo hardened rewrite/programs/speed; for name in $names; do printf "%s $name\n" $forms; done; } | each "$(nproc)" build
    wait ;;
  run)
    echo "# $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader), nvcc $(nvcc --version | grep -o 'V[0-9.]*$')"
    echo "# program role $forms"
    echo "$names" | each 4 row | sort
    echo "examples/primitives lockstep - $(outcome "$folder/primitives/tests") - - -"
    echo "# each kernel that hardening changes, and its microseconds alone and hardened"
    "$folder/speed.alone" > "$folder/speed.txt"
    "$folder/rewrite/programs/speed.hardened" | join --nocheck-order "$folder/speed.txt" - |
      grep -wFf <(awk '/speed.cu/ { print $2 }' "$folder/rewrite/programs/speed.hardened.log") ;;
  count)
    awk '/^#/ || NF != 7 { next }
      $2 != "faulty" { due++; hardened += $4 == "passes" }
      $3 == "passes" && $5 != "-" { lucky++; provoked += $5 != "passes" }
      { for (form = 6; form <= 7; form++) if ($form != "-") { sound++; broken += $form != "passes" } }
      END { print hardened " of " due; print provoked " of " lucky; print broken + 0 " of " sound }' "$folder"
    awk '!/^#/ && NF == 3 { print 100 * ($3 / $2 - 1) }' "$folder" | sort -g | awk '{ all[NR] = $1; sum += $1 }
      END { printf "median %.1f%%, mean %.1f%%, worst %.0f%%\n", (all[int((NR + 1) / 2)] + all[int(NR / 2) + 1]) / 2, sum / NR, all[NR] }' ;;
esac
