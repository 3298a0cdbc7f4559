# shellcheck shell=bash
# Runs commands on conda-forge's lavapipe, which has cooperative matrices, under the Khronos validation layer.
# It builds on setup.sh.

lavapipe=${cache:?}/lavapipe

ensure_lavapipe() {
    any_exists "$lavapipe"/share/vulkan/icd.d/lvp_icd*.json &&
        [[ -e $lavapipe/lib/libVkLayer_khronos_validation.so ]] && return
    have micromamba || die "micromamba is needed, to install conda-forge's lavapipe"
    conda_install "$lavapipe" 'mesa-lavapipe>=26' vulkan-validation-layers
}

# with_driver MANIFEST COMMAND…. Loaders before 1.3.207 know only the first name.
with_driver() { VK_ICD_FILENAMES=$1 VK_DRIVER_FILES=$1 "${@:2}"; }

# validated PROGRAM ARGS…. It fails on any warning or error from the layer, and if the layer never started.
validated() (
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    # The layer's own manifest names its library without a folder.
    mkdir "$folder/layers"
    sed "s|\"libVkLayer_khronos_validation.so\"|\"$lavapipe/lib/libVkLayer_khronos_validation.so\"|" \
        "$lavapipe/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json" > "$folder/layers/validation.json"
    # The log is a pipe: each process would truncate a file, and tests capture the output of their children.
    mkfifo "$folder/pipe"
    sed 's/^/khronos_validation./' > "$folder/vk_layer_settings.txt" << END
debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
log_filename = $folder/pipe
report_flags = error,warn,perf,info
check_shaders_caching = false
END
    cat "$folder/pipe" > "$folder/log" &
    reader=$!
    exec 9> "$folder/pipe"

    export VK_LAYER_PATH=$folder/layers VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    export VK_LAYER_SETTINGS_PATH=$folder/vk_layer_settings.txt
    status=0
    # The layer prints where its log goes. Left in C's buffer, that would become each program's last line.
    with_driver "$(echo "$lavapipe"/share/vulkan/icd.d/lvp_icd*.json)" stdbuf -oL "$@" 9>&- || status=$?
    exec 9>&-
    wait "$reader"

    if grep -E -m 20 -A 8 'Validation (Error|Warning|Performance Warning)' "$folder/log" >&2; then
        die "the validation layer reported the above"
    fi
    ((status == 0)) || exit "$status"
    starts=$(grep -c 'Validation Information.*CreateInstance-status-message' "$folder/log") ||
        die "the validation layer did not start"
    say "The validation layer started $starts times and found nothing."
)
