#!/bin/bash
# Runs a command if this machine has a GPU. TEST_NEEDS_GPU insists on one.
if ! "$BIN/qmp-info" 2>/dev/null | grep -q '^  CUDA  *[0-9a-f]*:'; then
    echo "SKIPPED: there is no GPU that CUDA can use"
    [[ -n ${TEST_NEEDS_GPU:-} ]] && exit 1
    exit 77
fi
exec "$@"
