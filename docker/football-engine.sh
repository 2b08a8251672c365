#!/usr/bin/env bash
# Installs the Google Research Football engine into a virtual environment, building its wheel once.
#
#   football-engine.sh VENV WHEEL_CACHE
set -euo pipefail
version=2.10.2
venv=$(cd "$1" && pwd)
cache=$2
export PATH="$venv/bin:$PATH"  # the engine's build calls plain python3

tag=$(python -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
if ! compgen -G "$cache/gfootball-$version-$tag-*.whl" >/dev/null; then
    if command -v dpkg >/dev/null; then
        missing=()
        while read -r package; do
            dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
        done <"$(dirname "$0")/football-build-packages.txt"
        if [ ${#missing[@]} -gt 0 ]; then
            echo "The engine's build needs system packages. Run: sudo apt-get install ${missing[*]}" >&2
            exit 1
        fi
    fi
    echo "Building the football engine, which takes about 5 CPU-minutes..."
    if [ "$(uname)" = Linux ]; then
        # Inlining across files makes the engine 1.4 times as fast. No flag changes a computed number.
        flags="-flto -gtoggle -fno-semantic-interposition -fvisibility=hidden -fno-plt -fno-math-errno -fno-trapping-math"
        [ "$(uname -m)" != x86_64 ] || flags+=" -mtls-dialect=gnu2"
        export CXXFLAGS=${CXXFLAGS-$flags}
    fi
    pip install --quiet psutil setuptools wheel
    pip wheel --quiet --no-cache-dir --no-deps --no-build-isolation --wheel-dir "$cache" "gfootball==$version"
fi
# Without its dependencies: only gfootball_engine is used, and the rest needs the abandoned gym.
pip install --quiet --no-deps "$cache"/gfootball-"$version"-"$tag"-*.whl
python -c 'import gfootball_engine'
