#!/bin/bash
# usage: module.sh BUILD_FOLDER
# The module file of an installation that has been moved, also through a link in a site's own tree.
# shellcheck disable=SC2016 # the inner shell expands these
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
modules=$(command -v "${LMOD_CMD:-modulecmd}" || echo /usr/share/lmod/lmod/libexec/lmod)
[[ -x $modules ]] || skip "neither Environment Modules nor Lmod is installed"

install_and_move "$1"
mkdir -p site/qmp
ln -s "$prefix/share/modulefiles/qmp/$release" site/qmp/

for tree in "$prefix/share/modulefiles" "$scratch/site"; do
    expect 0 env -i HOME="$scratch" PATH=/usr/bin:/bin MANPATH=/site/man MODULEPATH="$tree" \
        bash -ec '
        eval "$("$0" bash load qmp)"
        echo "loaded $LOADEDMODULES with $MANPATH and $CMAKE_PREFIX_PATH"
        pkg-config --exists qmp
        cc "$1" -o client -lqmp -lm
        qmp-run -n 2 ./client
        eval "$("$0" bash unload qmp)"
        echo "left $PATH and $MANPATH"' "$modules" "$clients/client.c"
    says "^loaded qmp/$release with $prefix/share/man:/site/man and $prefix$"
    says_times 2 'counted 2$'
    says '^left /usr/bin:/bin and /site/man$'
done
