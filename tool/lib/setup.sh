# shellcheck shell=bash
# What the scripts share: finding or installing Vulkan and a shader compiler, and running Cargo with them.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vulkern
# The Cargo flags that select the shader compiler, and then any other features.
features=
prebuilt=false

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" > /dev/null; }

# Whether any argument, such as the matches of a glob, exists.
any_exists() {
    local path
    for path; do [[ -e $path ]] && return; done
    return 1
}

apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    if ((EUID != 0)); then as_root=(sudo "${as_root[@]}"); fi
{ have apt-get && have "${as_root[0]}"; } || die "install what Debian calls: $*"
    say "Installing with apt-get: $*"
    # One unreachable source fails the update, though the others may well have the packages.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@" >&2
}

# conda_install FOLDER PACKAGES…
conda_install() {
    local folder=$1 verb=create
    shift
    if [[ -d $folder/conda-meta ]]; then verb=install; fi
    say "Installing from conda-forge into $folder: $*"
    micromamba "$verb" --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}

has_loader() { [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *libvulkan.so.1* ]]; }

has_driver() {
    [[ -n ${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-} ]] && return
    local kind=lvp
    if any_exists /dev/dri/renderD* /dev/nvidiactl /dev/dxg; then kind=; fi
    any_exists {/etc,/usr/share,/usr/local/share}/vulkan/icd.d/"$kind"*.json
}

# Elsewhere than on Debian and its kin, vulkern's own error says what to install.
ensure_vulkan() {
    have apt-get || return 0
    local missing=()
    has_loader || missing+=(libvulkan1)
    has_driver || missing+=(mesa-vulkan-drivers)
    if ((${#missing[@]})); then apt_install "${missing[@]}"; fi
}

# For the feature `mpi`, whose bindings are generated with libclang. Elsewhere the build says what it lacks.
ensure_mpi() {
    have apt-get || return 0
    local missing=()
    have mpicc && have mpirun && mpicc -E -x c - <<< '#include <mpi.h>' &> /dev/null || missing+=(libopenmpi-dev openmpi-bin)
    [[ -n ${LIBCLANG_PATH:-} ]] || any_exists /usr/lib/llvm-*/lib/libclang.so || missing+=(libclang-dev)
    if ((${#missing[@]})); then apt_install "${missing[@]}"; fi
}

# A library has no version to ask for, but it holds the names of the extensions that it knows.
is_recent_shaderc() {
    any_exists "$1"/libshaderc{,_shared}.{so,dylib} "$1"/libshaderc_combined.a || return
    local name
    for name in GL_EXT_bfloat16 GL_EXT_integer_dot_product GL_NV_cooperative_matrix2; do
        grep -qsF "$name" "$1"/libshaderc* "$1"/libglslang.* || return
    done
}

# Prints the folder of a recent prebuilt shaderc, fetching one if it can.
find_shaderc() {
    local folder
    if [[ -n ${SHADERC_LIB_DIR:-} ]] && ! is_recent_shaderc "$SHADERC_LIB_DIR"; then
        say "Ignoring SHADERC_LIB_DIR: $SHADERC_LIB_DIR has no shaderc 2025.2 or later."
    fi
    for folder in "${SHADERC_LIB_DIR:-}" "${VULKAN_SDK:+$VULKAN_SDK/lib}" "$cache/shaderc/lib" \
        /usr/local/lib "/usr/lib/$(uname -m)-linux-gnu" /usr/lib64 /usr/lib; do
        if [[ -n $folder ]] && is_recent_shaderc "$folder"; then
            (cd "$folder" && pwd)
            return
        fi
    done
    have micromamba && conda_install "$cache/shaderc" 'shaderc>=2025.2' && is_recent_shaderc "$cache/shaderc/lib" &&
        echo "$cache/shaderc/lib"
}

ensure_compiler() {
    have cargo || die "cargo is missing: install Rust"
    local config=$root/.cargo/config.toml folder text own=false
    local mark="# Written by tool/lib/setup.sh. Remove this line to keep your own changes."
    if [[ -e $config && $(head -n 1 "$config") != "$mark" ]]; then own=true; fi

    if ! folder=$(find_shaderc); then
        $own || rm -f "$config"
        have "${CXX:-c++}" || die "there is no prebuilt shaderc, and no C++ compiler to build glslang with"
        say "There is no recent prebuilt shaderc, so this uses glslang, whose first build takes some minutes."
        return
    fi

    features="--no-default-features --features shaderc" prebuilt=true
    export SHADERC_LIB_DIR=$folder
    if ! $own; then
        text="$mark
[env]
SHADERC_LIB_DIR = \"$folder\"

[build]
rustflags = [\"-C\", \"link-arg=-Wl,-rpath,$folder\"]"
        mkdir -p "$root/.cargo"
        [[ -e $config && $(< "$config") == "$text" ]] || printf '%s\n' "$text" > "$config"
    elif ! grep -qF "$folder" "$config"; then
        say "Leaving your .cargo/config.toml alone. To run cargo yourself, set SHADERC_LIB_DIR and LD_LIBRARY_PATH to $folder"
    fi
    # Flags from elsewhere can replace the rpath. The folder stays off the path otherwise, since its C++ library
    # would hide the one that a driver was built for.
    if $own || [[ -n ${RUSTFLAGS+set}${CARGO_ENCODED_RUSTFLAGS+set} ]] ||
        grep -qs rustflags "${CARGO_HOME:-$HOME/.cargo}"/config{,.toml}; then
        export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    fi
}

ensure_shaderc() {
    ensure_compiler
    $prebuilt || die "this needs a prebuilt shaderc"
}

# run_cargo COMMAND ARGS…, in the checkout, since Cargo looks for its configuration in the working folder.
run_cargo() {
    # shellcheck disable=SC2086 # The flags are separate words.
    (cd "$root" && cargo "$1" $features "${@:2}")
}

# Builds as `run_cargo` does, and prints Cargo's JSON line for each executable.
build_executables() {
    run_cargo "$@" --message-format=json-render-diagnostics | sed -n '/"executable":"/p'
}

# Prints one text field of each such line.
field() { sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
