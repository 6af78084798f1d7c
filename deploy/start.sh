#!/bin/sh
# start.sh scheduler HOST [options of `dask scheduler`]
# start.sh worker tls://HOST:8786 [options of `dask worker`]
set -eu

fail() { echo "$1" >&2; exit 2; }
usage="Usage: start.sh scheduler HOST [OPTION...], or start.sh worker ADDRESS [OPTION...]"
[ $# -ge 2 ] || fail "$usage"
[ -r "${DASK_CONFIG:-}" ] || fail "DASK_CONFIG must name a readable folder from 'dcv certificates'."
DASK_ROOT_CONFIG="$(cd "$(dirname "$0")" && pwd)/dask.yaml"
export DASK_ROOT_CONFIG
role=$1 where=$2
shift 2

# TLS does not cover Dask's HTTP pages, which include the logs, so they stay on loopback.
case $role in
scheduler)
    exec dask scheduler --protocol tls --host "$where" --dashboard-address 127.0.0.1:8787 "$@" ;;
worker)
    exec dask worker "$where" --nworkers -1 --nthreads 1 \
        --no-dashboard --dashboard-address 127.0.0.1:0 "$@" ;;
*)
    fail "$usage" ;;
esac
