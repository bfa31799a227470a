# shellcheck shell=bash
# The builds with sanitizers, and the fuzzers in them, for scripts that have sourced common.sh.

install_sanitizers() {
  install_missing clang:clang llvm-symbolizer:llvm ninja:ninja-build
  [[ -d $(clang --print-runtime-dir) ]] || install_missing libclang-rt-dev:libclang-rt-dev
}

# Takes a directory, the sanitizers, and CMake options. Little is optimised, since compiling then
# takes longer than the tests do.
configure_sanitized() {
  install_sanitizers
  install_missing cmake:cmake jansson.h:libjansson-dev sleef.h:libsleef-dev mpfr.h:libmpfr-dev \
    check.h:check
  cmake -G Ninja -S . -B "$1" -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS=-gline-tables-only -DTENON_CUDA=OFF -DTENON_MPI=OFF -DTENON_TESTS=ON \
    -DTENON_WERROR=ON -DTENON_SANITIZE="$2" "${@:3}" >/dev/null
}

build_with_asan() {
  configure_sanitized build-asan address,undefined -DTENON_ISAS="scalar;avx2" -DTENON_FUZZ=ON
  cmake --build build-asan -- --quiet
}

# Each line of tests/fuzz/NAME.seeds is an input. The formats start from the sample files.
plant_seeds() {
  local name=$1 corpus=$2 line count=0
  mkdir -p "$corpus"
  if [[ -f tests/fuzz/$name.seeds ]]; then
    while IFS= read -r line; do
      count=$((count + 1))
      printf %b "$line" >"$corpus/seed$count"
    done <"tests/fuzz/$name.seeds"
  else
    cp tests/samples/*."${name/machine/tenon}" "$corpus"
  fi
}

# Runs one fuzzer for some seconds. What it learns and finds stays in build-asan/fuzz.
fuzz() {
  local name=$1 deadline=$((SECONDS + $2)) build=$PWD/build-asan
  local corpus=$build/fuzz/$name log=$build/fuzz/$name.log
  local options=(-max_len=2048 -timeout=60 -malloc_limit_mb=100 -artifact_prefix="$corpus-")
  local leaks=1
  # The command's errors free nothing, so its fuzzer ignores leaks and often starts afresh.
  [[ $name != command ]] || { leaks=0 && options+=(-runs=100000 -close_fd_mask=3); }
  plant_seeds "$name" "$corpus"
  while ((SECONDS < deadline)); do
    ASAN_OPTIONS=detect_leaks=$leaks env -C tests/samples "$build/fuzz_$name" "${options[@]}" \
      -detect_leaks=$leaks -max_total_time=$((deadline - SECONDS)) "$corpus" 2>"$log" ||
      { tail -n 60 "$log" && return 1; }
  done
  echo "fuzz $name: $(tail -n 1 "$log")"
}

# Takes the seconds for each, and their names; by default all.
fuzz_each() {
  local name names=("${@:2}")
  ((${#names[@]})) || names=(case command machine npy ptx safetensors)
  for name in "${names[@]}"; do
    fuzz "$name" "$1"
  done
}
