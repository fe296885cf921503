# Sourced by every step.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
venv=$CARGO_TARGET_DIR/ci-venv
export PATH=$venv/bin:$PATH
export CARGO_INCREMENTAL=0
export PIP_DISABLE_PIP_VERSION_CHECK=1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Names the binary under test in STREAMSCOPE. Unless one is given, it is the one that the `test`
# step built: naming other packages or features here would build the dependencies again.
need_streamscope() {
    if [[ -z ${STREAMSCOPE:-} ]]; then
        cargo test --quiet --locked --workspace --no-run
        export STREAMSCOPE=$CARGO_TARGET_DIR/debug/streamscope
    fi
}
