#!/usr/bin/env bash
# Rebuilds layout.h and the committed fatbins, for every architecture that the toolkit offers.
# Needs cargo, pip and g++.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
source ../toolkit.sh
WRITE_LAYOUT=1 cargo test --quiet --package streamscope-kernels --lib the_header_is_current
flags=(--fatbin -std=c++17 --threads 0)
for code in $(nvcc --list-gpu-code); do flags+=(-gencode "arch=compute_${code#sm_},code=$code"); done
nvcc "${flags[@]}" --compile-as-tools-patch "-I$cuda/compute-sanitizer/include" patch.cu -o patch.fatbin
if cuobjdump --dump-sass patch.fatbin | awk '/Function/ { name = $3 } name == "on_access"' | grep STL; then
  echo "on_access saves registers, which slows every checked kernel" >&2
  exit 1
fi
nvcc "${flags[@]}" --compress-mode=speed collect.cu -o collect.fatbin
