# shellcheck shell=bash
# Sourced by the image's build and by its entry point, so that numba finds at run time what the build compiled.

# numba keys its cache on the processor's exact model, so name a family that the builder and the host share.
if [[ -z ${NUMBA_CPU_NAME:-} ]]; then
  if [[ $HOSTTYPE != x86_64 ]]; then
    export NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=
  elif (($(grep -m1 ^flags /proc/cpuinfo | grep -owE 'avx2|bmi2|f16c|fma|movbe' | wc -l) == 5)); then
    export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=
  fi
fi

# numba reads no cache from a folder that it cannot write. Links will do: it replaces files and never edits them.
if [[ -z ${NUMBA_CACHE_DIR:-} ]]; then
  if ! NUMBA_CACHE_DIR=$(mktemp -dt simapp-kernels.XXXXXX); then
    echo "simapp needs a writable /tmp. On a read-only root, mount a tmpfs or a volume there." >&2
    exit 1
  fi
  cp -Rs "${root:?}/kernels/." "$NUMBA_CACHE_DIR"
  export NUMBA_CACHE_DIR
fi
