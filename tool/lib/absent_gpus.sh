# shellcheck shell=bash
# Runs a program on Mesa's driver for a GPU that is not there. Pipelines compile, and no kernel runs.
# It builds on setup.sh, and needs Debian on x86-64.

# shellcheck disable=SC2034 # The callers read it.
GPUS=(navi21 vangogh navi31 strix1 gfx1201 a770 lunarlake m1 adreno740)
mesa=${cache:?}/mesa-offline

# Unpacks Mesa and spirv-cross from Debian 13's backports, with its own C library, and installs nothing.
ensure_absent_gpus() {
    [[ $mesa/mock_i915.so -nt ${root:?}/tool/lib/mock_i915.c ]] && return
    if [[ ! -e $mesa/unpacked ]]; then
        local sources=/etc/apt/sources.list.d/debian.sources mirror package
        [[ -e $sources ]] || die "this needs Debian 12 or later, for its packages of Mesa"
        mirror=$(awk '$1 == "URIs:" { print $2; exit }' "$sources")
        mkdir -p "$mesa"/apt/{lists,archives}/partial
        printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
            "$mirror" trixie "$mirror" trixie-backports > "$mesa/apt/list"
        : > "$mesa/apt/status"
        local apt=(apt-get -qq -oDir::Etc::SourceList="$mesa/apt/list" -oDir::Etc::SourceParts=/dev/null -oDir::Cache="$mesa/apt"
            -oDir::State::Lists="$mesa/apt/lists" -oDir::State::status="$mesa/apt/status" -oAPT::Sandbox::User="$(id -un)")
        say "Unpacking Mesa into $mesa"
        "${apt[@]}" update >&2
        "${apt[@]}" install -y --download-only --no-install-recommends -t trixie-backports mesa-vulkan-drivers mesa-drm-shim spirv-cross >&2
        for package in "$mesa"/apt/archives/*.deb; do dpkg -x "$package" "$mesa"; done
        touch "$mesa/unpacked"
    fi
    cc -w -shared -fPIC "$root/tool/lib/mock_i915.c" -o "$mesa/mock_i915.so"
}

# Debian 12's own cannot translate an atomic through a buffer's address.
spirv_cross() {
    local lib=$mesa/usr/lib/x86_64-linux-gnu
    "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$mesa/usr/bin/spirv-cross" "$@"
}

# as_gpu GPU PROGRAM ARGS…
as_gpu() (
    lib=$mesa/usr/lib/x86_64-linux-gnu
    export MOCK_NODE=/dev/full MESA_SHADER_CACHE_DISABLE=true VK_LOADER_LAYERS_DISABLE='~all~'
    case $1 in
        a770) export MOCK_PCI_ID=56a0 MOCK_VRAM=1 && driver=intel shim=$mesa/mock_i915.so ;;
        lunarlake) export MOCK_PCI_ID=64a0 && driver=intel shim=$mesa/mock_i915.so ;;
        m1) driver=asahi shim=$lib/libasahi_noop_drm_shim.so ;;
        adreno740) export FD_GPU_ID=740 && driver=freedreno shim=$lib/libfreedreno_noop_drm_shim.so ;;
        *) export AMDGPU_GPU_ID=$1 && driver=radeon shim=$lib/libamdgpu_noop_drm_shim.so ;;
    esac
    unset VK_ICD_FILENAMES
    export VK_DRIVER_FILES=$mesa/usr/share/vulkan/icd.d/${driver}_icd.json
    exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" --preload "$shim" "${@:2}"
)
