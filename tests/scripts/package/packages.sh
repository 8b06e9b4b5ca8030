#!/bin/bash
# usage: packages.sh BUILD_FOLDER
# The .deb and the RPM. Each is unpacked, and the README's program runs on what it holds.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
for program in dpkg-shlibdeps rpmbuild rpm2cpio cpio; do need_program $program; done

expect 0 cpack --config "$1/CPackConfig.cmake" -G 'DEB;RPM' -B packages
deb=(packages/qmp_"$release"_*.deb)
rpm=(packages/qmp-"$release"-1.*.rpm)
mkdir deb rpm

expect 0 dpkg-deb --field "${deb[0]}"
says "^Version: $release$"
says '^Depends: libc6 [^,]*$'
expect 0 dpkg-deb --extract "${deb[0]}" deb

query=(rpm --dbpath "$scratch/rpmdb" --query --package "${rpm[0]}")
expect 0 "${query[@]}" --info
says "^Version +: $release$"
says '^Relocations +: /usr'
expect 0 "${query[@]}" --requires
says '^libc\.so'
says_times 0 'mpi|cuda|verbs|ucp|pmix|hwloc'
expect 0 "${query[@]}" --recommends
says '^libibverbs$'
expect 0 "${query[@]}" --list
says_times 0 '^/usr(/[^/]*(/(cmake|pkgconfig|doc|man|man/man1|modulefiles|.build-id))?)?$'
rpm2cpio "${rpm[0]}" | cpio --quiet --extract --make-directories --directory rpm

for root in deb rpm; do
    for file in lib/pkgconfig/qmp.pc share/doc/qmp/README.md "share/modulefiles/qmp/$release"; do
        [[ -f $root/usr/$file ]] || fail "the $root lacks $file"
    done
    ln -s usr $root/qmp
    first_program_runs "$scratch/$root"
done
