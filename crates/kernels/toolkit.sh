# Sourced by the build scripts. Puts NVIDIA's compiler on PATH, from wheels in the folder WHEELS, which
# it fills if need be. The versions are pinned so that anyone's build gives the committed bytes.
wheels=${WHEELS:-$(mktemp -d)}
cuda=$wheels/nvidia/cu13
[[ -x $cuda/bin/cuobjdump ]] || pip install --quiet --no-deps --target "$wheels" \
  nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
  nvidia-cuda-{cuobjdump,nvdisasm}==13.4.92 nvidia-cuda-sanitizer-api==13.5.76
PATH=$cuda/bin:$PATH
