#!/usr/bin/env bash
# Regenerates the cubins by which the recorder's reading of machine code is tested. Needs pip and g++.
set -euo pipefail
cd "$(dirname "$0")"
source ../toolkit.sh
for architecture in sm_75 sm_86 sm_90; do
  nvcc --cubin -arch=$architecture kernels.cu -o $architecture.cubin
done
