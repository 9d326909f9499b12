#!/bin/sh
# Runs a command with the kernels that were compiled into the image.
set -eu

# numba keys its cache by the exact CPU, so the builder's cache would miss on most hosts.
# Name a family instead. A host outside the builder's family compiles as it starts.
if grep -qw avx2 /proc/cpuinfo; then family=x86-64-v3; else family=generic; fi
export NUMBA_CPU_NAME="$family" NUMBA_CPU_FEATURES=""

# numba ignores a cache that it cannot write to, and the image is read-only.
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/numba"
kernels="$(dirname "$0")/kernels"
if [ -d "$kernels" ] && ! cp -RT --no-preserve=mode "$kernels" "$NUMBA_CACHE_DIR" 2>/dev/null; then
    echo '{"event": "every start compiles; mount a writable /tmp", "level": "warning"}' >&2
fi

exec "$@"
