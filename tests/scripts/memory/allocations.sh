#!/bin/bash
# usage: allocations.sh [WRAPPER...]
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
huge=buffers_and_fields_get_huge_pages

# Alone, so that no other message has been unexpected before.
expect 0 "$@" qmp-run -n 1 allocations the_first_unexpected_rts_allocates_nothing
expect 0 "$@" qmp-run -n 2 allocations --without $huge
grep -qsE '\[(always|madvise)\]' /sys/kernel/mm/transparent_hugepage/enabled || skip "huge pages are off"
printf '6.1\n%s\n' "$(uname -r)" | sort --version-sort --check=quiet || skip "huge pages for buffers need Linux 6.1"
expect 0 "$@" qmp-run -n 2 allocations $huge
