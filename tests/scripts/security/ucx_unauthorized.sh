#!/bin/bash
# Messages that do not come from the job are ignored.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

QMP_TRANSPORT=ucx QMP_VERBOSE=1 expect 0 qmp-run -n 2 ucx_unauthorized halo_declared_once
says_times 8 'a message from another job, which is ignored'
