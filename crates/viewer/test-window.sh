#!/usr/bin/env bash
# Opens the real window under Xvfb, and checks that it draws its summary, answers keys, and then
# uses no CPU.
#
#     crates/viewer/test-window.sh [STREAMSCOPE]      (target/debug/streamscope by default)
#
# Debian packages: xvfb xauth xdotool imagemagick libgl1 libgl1-mesa-dri libegl1
#                  libxkbcommon-x11-0 libxcursor1 libxi6
set -euo pipefail
[[ ${UNDER_XVFB:-} ]] || exec env -u WAYLAND_DISPLAY UNDER_XVFB=1 \
    xvfb-run --auto-servernum --server-args='-screen 0 1440x900x24' "$0" "$@"

root=$(dirname "$0")/../..
streamscope=${1:-$root/target/debug/streamscope}
trace=$root/crates/samples/recordings/cpp.callback_upload.broken.sscope
# Of the dark palette: a host function, and the flag of a warning.
host_function='#7A5FDB'
warning='#FFC94D'

"$streamscope" view --theme dark "$trace" &
viewer=$!
trap 'kill $viewer' EXIT

pixels_of() {
    import -window root -depth 8 -format %c histogram:info:- |
        awk -v color="$1" '$0 ~ color { count += $1 } END { print count + 0 }'
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$viewer/stat"
}

eventually() {
    local claim=$1 deadline=$((SECONDS + 90))
    shift
    until "$@"; do
        if ((SECONDS > deadline)) || ! kill -0 $viewer; then
            echo "failed: $claim" >&2
            exit 1
        fi
        sleep 0.5
    done
    echo "ok: $claim"
}

has_drawn() {
    (($(pixels_of $host_function) > 5000 && $(pixels_of $warning) > 500))
}

has_faded() {
    (($(pixels_of $host_function) < 500))
}

# Time that the process ran, and times that its main thread woke.
is_idle() {
    local before
    before=$(cpu_ticks; grep ctxt_switches "/proc/$viewer/status")
    sleep 3
    [[ $before == "$(cpu_ticks; grep ctxt_switches "/proc/$viewer/status")" ]]
}

eventually "the summary shows the host function and its finding" has_drawn
xdotool search --name streamscope windowfocus --sync
xdotool key 2 sleep 1 key c
eventually "in the timeline, the key for the critical path fades the spans" has_faded
eventually "the window neither runs nor wakes for 3 s" is_idle
