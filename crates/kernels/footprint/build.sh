#!/usr/bin/env bash
# Rebuilds the committed fatbins, for every architecture that the toolkit offers.
# Needs nvcc 13, cuobjdump and nvdisasm on PATH, and SANITIZER_INCLUDE naming the Sanitizer API's
# headers (13.4 or later).
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")"
targets=()
for code in $(nvcc --list-gpu-code); do targets+=(-gencode "arch=compute_${code#sm_},code=$code"); done
nvcc --fatbin -std=c++17 "${targets[@]}" --compile-as-tools-patch "-I$SANITIZER_INCLUDE" patch.cu -o patch.fatbin
if cuobjdump --dump-sass patch.fatbin | awk '/Function/ { name = $3 } name == "on_access"' | grep STL; then
  echo "on_access saves registers, which slows every checked kernel" >&2
  exit 1
fi
nvcc --fatbin -std=c++17 "${targets[@]}" --compress-mode=speed collect.cu -o collect.fatbin
