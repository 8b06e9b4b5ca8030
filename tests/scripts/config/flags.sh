#!/bin/bash
# The -qmp-* flags.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

expect 0 qmp-run -n 4 show_layout a 5
says '^1: switch job=0/1 node=1 members=0xf machine at geometry grid=2,2 place=1,0 words=2 a 5$'
expect 0 qmp-run -n 4 show_layout -i -qmp-geom 1 4 -x 7 -qmp-logic-map 1 0 last
says '^1: mesh job=0/1 node=1 members=0xf machine=1,4 at=0,1 geometry grid=2,2 place=0,1 words=4 -i -x 7 last$'
expect 0 qmp-run -n 6 show_layout -qmp-job 3
says '^3: switch job=1/3 node=1 members=0xc machine at geometry grid=1,2 place=0,1 words=0$'
expect 0 qmp-run -n 8 show_layout -qmp-geom 4 2 -qmp-job 2 1
says '^7: mesh job=1/2 node=3 members=0xcc machine=4,2 at=3,1 geometry=2,2 grid=2,2 place=1,1 '
expect 0 qmp-run -n 8 show_layout -qmp-geom 4 2 -qmp-job 2 2 -qmp-alloc-map 1 0
says '^3: mesh job=2/4 node=1 members=0xa machine=4,2 at=1,1 geometry=2,1 grid=2,1 place=1,0 '

refused() {
    expect 1 qmp-run -n 2 show_layout "${@:2}"
    says "error: QMP_(init_msg_passing|layout_grid): .*$1"
}
refused 'no native grid' -qmp-geom native
refused 'multiply to 4, but there are 2' -qmp-geom 2 2
refused 'multiply to 0' -qmp-geom 0 2
refused '"1x2" is no whole number' -qmp-geom 1x2
refused '"4294967298" is no whole number' -qmp-geom 4294967298
refused 'takes from 1 to 64 numbers' -qmp-job
refused 'cannot cut 2 nodes into 3' -qmp-job 3
refused 'cannot cut 2 nodes into 0' -qmp-job 0
refused 'as many numbers as -qmp-geom' -qmp-geom 1 2 -qmp-job 2
refused 'alloc-map must list each axis' -qmp-geom 1 2 -qmp-alloc-map 0 0
refused 'alloc-map must list each axis' -qmp-geom 1 2 -qmp-alloc-map 0
refused 'logic-map must list each axis' -qmp-logic-map 1 2
refused 'logic-map has 3 axes' -qmp-logic-map 1 2 0
