#!/usr/bin/env bash
# Runs the binaries that tool/bundle has packed beside this script. It needs a Vulkan driver and xz, and no Rust.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

usage() {
    cat >&2 << END
usage: $0 test [FILTER] [ARGS…]   the tests; without arguments, also that they reach every artifact
       $0 example NAME [ARGS…]    one of: $(cd "$here/examples" && echo *)
       $0 bench [ARGS…]           the benchmarks, with criterion's arguments
       $0 compare [ARGS…]         benches/compare.py
       $0 vulkern [ARGS…]         the command
END
    exit 2
}

# By checksum, since a copy to another machine may lose the files' times.
unpack() {
    local sum
    sum=$(cksum < "$here/binaries.tar.xz")
    [[ $(cat "$here/.vulkern-bundle" 2> /dev/null) == "$sum" && -d $here/examples ]] && return
    mkdir -p "$here"/{tests,examples,benches}
    find "$here"/{tests,examples,benches} -maxdepth 1 -type f ! -name '*.py' -delete
    tar -C "$here" --no-same-owner -xJf "$here/binaries.tar.xz"
    echo "$sum" > "$here/.vulkern-bundle"
}

run_tests() {
    local binary failed=
    if [[ ${VULKERN_TEST_DATA:-/} != /* ]]; then export VULKERN_TEST_DATA=$PWD/$VULKERN_TEST_DATA; fi
    scratch=$(cd "$(mktemp -d)" && pwd)
    trap 'rm -rf "$scratch"' EXIT
    export VULKERN_TEST_ARTIFACTS=$scratch/artifacts VULKERN_TEST_CLI=$here/vulkern
    : > "$VULKERN_TEST_ARTIFACTS"
    cd "$here"
    for binary in tests/*; do
        [[ -f $binary ]] || continue
        echo "== $binary"
        "$here/$binary" "$@" || failed+=" $binary"
    done
    if (($# == 0)); then
        tests/runtime --ignored every_artifact_is_reached || failed+=" every_artifact_is_reached"
    fi
    if [[ -n $failed ]]; then
        echo "failed:$failed" >&2
        exit 1
    fi
    echo "all test binaries passed"
}

unpack
# Criterion would otherwise ask Cargo where to keep its results.
export CRITERION_HOME=${CRITERION_HOME:-$here/criterion}
case ${1:-} in
    test) run_tests "${@:2}" ;;
    example)
        [[ -f $here/examples/${2:-} ]] || usage
        exec "$here/examples/$2" "${@:3}"
        ;;
    bench)
        for binary in "$here"/benches/*; do
            if [[ -f $binary && $binary != *.py ]]; then "$binary" --bench "${@:2}"; fi
        done
        ;;
    compare) exec python3 "$here/benches/compare.py" "${@:2}" ;;
    vulkern) exec "$here/vulkern" "${@:2}" ;;
    *) usage ;;
esac
