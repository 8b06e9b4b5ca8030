#!/bin/bash
# The manual lists exactly the settings and counters that the library has.
# shellcheck disable=SC2016 # the backquotes are Markdown
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

expect 0 diff <(list_settings) <(grep '^| `QMP_[A-Z_]*` | `' "$SOURCE/docs/settings.md")
expect 0 diff <(scenario list_counters) <(sed -n 's/^| `\([a-z_]*\)` |.*/\1/p' "$SOURCE/docs/counters.md")
