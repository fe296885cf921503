#!/usr/bin/env bash
# Writes the names of CUDA's error codes, from the headers in the folder given.
set -euo pipefail
names() { sed -nE "s/^\s*($1\w+)\s*=\s*([0-9]+).*/\2 \1/p" "$2"; }
{
  names cudaError "$1/driver_types.h"
  names CUDA_ERROR_ "$1/cuda.h"
} | LC_ALL=C sort -sn >"$(dirname "$0")/src/error_names.txt"
