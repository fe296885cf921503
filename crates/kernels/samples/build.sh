#!/usr/bin/env bash
# Regenerates samples.ptx. Needs pip and g++.
set -euo pipefail
cd "$(dirname "$0")"
source ../toolkit.sh
# A driver refuses PTX of a later version than its own. These kernels need nothing after 6.3, the
# first for sm_75, so they are marked as such and CUDA 12 drivers run them too.
nvcc --ptx -arch=compute_75 samples.cu -o /dev/stdout |
  sed 's/^\.version .*/.version 6.3/' >samples.ptx
