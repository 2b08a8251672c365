#!/usr/bin/env bash
# Installs the Google Research Football engine into a virtual environment on Linux, building its wheel once.
#
#   football-engine.sh VENV WHEEL_CACHE
#
# With STOCK=1 it leaves out all that makes the engine faster, as a reference for experiments/football_engine.py.
set -euo pipefail
version=2.10.2
# Later builds of Boost.Python link to Boost's other libraries, which need a newer libstdc++ than Debian 12 has.
boost_version=1.86
venv=$(cd "$1" && pwd)
speedups=$(dirname "$0")/football-engine.patch
recipe=$(cat "$0" "$speedups" | sha256sum | cut -c1-12)${STOCK:+-stock}
cache=$2/$recipe
export PATH="$venv/bin:$PATH"  # the engine's build calls plain python3
python_tag=$(python -c 'import sys; print("%d%d" % sys.version_info[:2])')

check_build_tools() {
    local package missing=()
    if command -v dpkg >/dev/null; then
        while read -r package; do
            dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
        done <"$(dirname "$0")/football-build-packages.txt"
    fi
    if [ ${#missing[@]} -gt 0 ]; then
        echo "The engine's build needs system packages. Run: sudo apt-get install ${missing[*]}" >&2
        exit 1
    fi
    if ! command -v micromamba >/dev/null; then
        echo "The engine's build needs micromamba, to fetch Boost.Python for this version of Python." >&2
        exit 1
    fi
}

# Leaves Boost.Python as the only compiled part of Boost that the engine uses, and ships it in the wheel.
adapt_engine() {
    local engine=$1 boost=$2 library
    library=$(basename "$boost"/lib/libboost_python"$python_tag".so.*)
    cp "$boost/lib/$library" "$engine"
    sed -i -E 's|[<"]boost/filesystem.hpp[>"]|<filesystem>|; s|boost::filesystem|std::filesystem|g' \
        "$engine"/src/{base/utils.?pp,cmake/file.*,main.hpp}
    sed -i -E 's|CMAKE_CXX_STANDARD 14|CMAKE_CXX_STANDARD 17|
        /^if\(UNIX\)$/{N; /CMAKE_VERSION/s|if\(UNIX\)|if(FALSE)|}
        /^if\(WIN32 OR APPLE\)/,/^include_directories\(\$\{Boost_INCLUDE_DIRS/d
        s|^ +Boost::filesystem.*|${CMAKE_SOURCE_DIR}/'"$library"'|' "$engine/CMakeLists.txt"
    echo 'set_target_properties(game PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)' \
        >>"$engine/CMakeLists.txt"
}

build_wheel() {
    echo "Building the football engine, which takes a few CPU-minutes..."
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    micromamba create --quiet --yes --no-deps --prefix "$work/boost" --override-channels --channel conda-forge \
        "libboost-headers=$boost_version" "libboost-python=$boost_version=py$python_tag*"
    pip install --quiet psutil setuptools wheel
    pip download --quiet --no-deps --no-build-isolation --no-binary gfootball --dest "$work" "gfootball==$version"
    tar --extract --file "$work/gfootball-$version.tar.gz" --directory "$work"
    local engine=$work/gfootball-$version/third_party/gfootball_engine flags=-gtoggle
    adapt_engine "$engine" "$work/boost"

    if [ -z "${STOCK:-}" ]; then
        patch --quiet --strip 1 --directory "$engine" <"$speedups"
        # For inlining across files. No flag changes a computed number.
        flags+=" -flto -fno-semantic-interposition -fvisibility=hidden -fno-plt -fno-math-errno -fno-trapping-math"
        [ "$(uname -m)" != x86_64 ] || flags+=" -mtls-dialect=gnu2"
    fi
    CPLUS_INCLUDE_PATH="$work/boost/include:$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
        CXXFLAGS=${CXXFLAGS-$flags} \
        pip wheel --quiet --no-cache-dir --no-deps --no-build-isolation --wheel-dir "$cache" "$work/gfootball-$version"
}

if ! compgen -G "$cache/gfootball-$version-cp$python_tag-*.whl" >/dev/null; then
    check_build_tools
    build_wheel
fi
# Without its dependencies: only gfootball_engine is used, and the rest needs the abandoned gym.
pip install --quiet --no-deps --force-reinstall "$cache"/gfootball-"$version"-cp"$python_tag"-*.whl
python -c 'import gfootball_engine'
