#!/usr/bin/env bash
# Regenerates the declarations of cupti-sys and sanitizer-sys from NVIDIA's wheels.
# Needs pip, libclang and `cargo install bindgen-cli --version ^0.73`.
# NVIDIA's headers may not be redistributed, so only what we use is generated, without comments.
set -euo pipefail
crates=$(dirname "$(dirname "$(readlink -f "$0")")")
wheels=${WHEELS:-$(mktemp -d)}
[ -d "$wheels/nvidia" ] || pip install --quiet --target "$wheels" \
  nvidia-cuda-{cupti,runtime,crt,sanitizer-api}==13.4.92
cuda=$wheels/nvidia/cu13

# generate HEADER OUTPUT TABLE FUNCTIONS ITEMS [bindgen flags]
generate() {
  bindgen "$1" --output "$crates/$2" --dynamic-loading "$3" \
    --allowlist-function "$(tr -s ' \n' '||' <<<"$4" | sed 's/^|//; s/|$//')" \
    --allowlist-type "$(tr -s ' \n' '||' <<<"$5" | sed 's/^|//; s/|$//')" "${@:6}" \
    --no-doc-comments --no-layout-tests --no-prepend-enum-name --no-derive-debug --default-non-copy-union-style manually_drop \
    --rust-edition 2024 --rust-target 1.85 --wrap-unsafe-ops --use-core \
    -- "-I$cuda/include" "-I$cuda/compute-sanitizer/include"
}

# Whatever the code names: the driver's functions that it calls, and the parameters that it decodes.
named() { grep -rhoP --include='*.rs' --exclude-dir=generated "$1" "$crates"/{cupti-sys,recorder}/src | sort -u; }
generate "$cuda/include/cupti.h" cupti-sys/src/generated/driver.rs Driver "$(named '\bcu[A-Z]\w+(?=\()')" "
  CUlibrary CUstream_flags CUctx_flags CUevent_flags CUgraphInstantiate_flags CUstreamWaitValue_flags CUmemorytype
  $(named '\bcu[A-Z]\w+_params\b')" \
  --allowlist-var CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER

cuda_types=(--blocklist-type 'CU[a-oq-z].*')

generate "$cuda/include/cupti.h" cupti-sys/src/generated/cupti.rs Cupti '
  cuptiGetVersion cuptiGetResultString cuptiSubscribe cuptiEnableDomain cuptiEnableCallback cuptiGetCallbackName
  cuptiGetGraphNodeId cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback
  cuptiActivitySetAttribute cuptiActivityEnable cuptiActivityDisable cuptiActivityFlushAll cuptiActivityGetNextRecord cuptiActivityGetNumDroppedRecords' '
  CUpti_CallbackData CUpti_ResourceData CUpti_GraphData CUpti_CallbackIdResource CUpti_ActivityFlag
  CUpti_ActivityKernel9 CUpti_ActivityMemcpy5 CUpti_ActivityMemset4 CUpti_ActivityMemcpyPtoP4 CUpti_ActivityGraphTrace' "${cuda_types[@]}" --raw-line 'use super::driver::*;'

generate "$cuda/compute-sanitizer/include/sanitizer.h" sanitizer-sys/src/generated.rs Sanitizer '
  sanitizerGetResultString sanitizerSubscribe sanitizerEnableDomain sanitizerEnableCallback sanitizerAddPatches
  sanitizerPatchInstructions sanitizerPatchModule sanitizerSetLaunchCallbackData' '
  Sanitizer_CallbackData Sanitizer_CallbackId(Resource|Launch|Graphs) Sanitizer_Resource(Module|Context)Data
  Sanitizer_GraphNodeLaunchData' "${cuda_types[@]}" --raw-line 'use cupti_sys::*;'

"$crates/report/error_names.sh" "$cuda/include"
