#!/usr/bin/env bash
# start-ray head|football [options of `ray start`]
#
# A football worker joins RAY_HEAD with GDR_CPUS CPUs (default 1), and offers as many units of the
# `football` resource. Football runners ask for it, and so land only where the engine is.
set -euo pipefail
if [ -z "${RAY_AUTH_TOKEN:-}${RAY_AUTH_TOKEN_PATH:-}" ]; then
    echo "Set RAY_AUTH_TOKEN to one secret on every node, such as the output of: openssl rand -hex 32" >&2
    exit 2
fi
# Ray sizes its object store by memory alone, and puts it on disk if /dev/shm is smaller. It needs 80 MB.
fitting=$(($(df --block-size=1 --output=avail /dev/shm | tail -n 1) * 9 / 10))
if [ "$fitting" -ge 80000000 ]; then
    export RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=${RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES:-$fitting}
fi
role=${1:-}
case $role in
head)
    exec ray start --block --head --port 6379 --include-dashboard false --disable-usage-stats "${@:2}"
    ;;
football)
    cpus=${GDR_CPUS:-1}
    exec ray start --block --address "${RAY_HEAD:?set it to HOST:6379}" --num-cpus "$cpus" \
        --resources "{\"football\": $cpus}" "${@:2}"
    ;;
*)
    echo "usage: start-ray head|football [options of ray start]" >&2
    exit 2
    ;;
esac
