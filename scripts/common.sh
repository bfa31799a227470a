# shellcheck shell=bash
# What the scripts share. Sourcing this moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Whether a command, or a header (a name ending in .h), is there.
is_present() {
  case $1 in
    *.h) echo "#include <$1>" | cc -E -x c - >/dev/null 2>&1 ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# Takes pairs of THING:PACKAGE, and installs the packages of the things that are missing.
install_missing() {
  local need missing=() as_root=()
  for need in "$@"; do
    is_present "${need%%:*}" || missing+=("${need#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! is_present apt-get || { ((EUID != 0)) && ! is_present sudo; }; then
    echo "Please install these, or your system's equivalents: ${missing[*]}" >&2
    return 1
  fi
  echo "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || echo "Could not refresh the package lists; going on." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_tools() {
  install_missing cc:gcc c++:g++ stdio.h:libc6-dev make:make cmake:cmake \
    jansson.h:libjansson-dev sleef.h:libsleef-dev mpfr.h:libmpfr-dev
}

install_python_tools() {
  install_missing python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv:python3-venv
  python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
    2>/dev/null || install_missing python3-dev:python3-dev
}

# Makes the environment build-python, with the PyTorch that is our reference and stock models.
install_pytorch() {
  [[ -x build-python/bin/pip ]] || python3 -m venv build-python
  build-python/bin/pip install --quiet torch==2.11.0 torchvision==0.26.0 \
    transformers==5.17.0 numpy pytest safetensors
}

# Configures and builds in the directory $1, with the CMake options that follow.
build_in() {
  install_build_tools
  cmake -S . -B "$@"
  cmake --build "$1" --parallel "$(nproc)"
}

require_gpu() {
  build/tenon run sum 'input=[1]' --device cuda >/dev/null
}
