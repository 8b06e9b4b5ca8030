/* What librdmacm changes about ports that differ; the fabric model lacks it. */
#include "check.h"
#include "port.h"

TEST(librdmacm_bridges_subnets_partitions_and_gid_types_but_not_link_layers)
{
    const struct port_address infiniband = {.pkey = 0xffff}, roce = {.is_ethernet = true};
    const struct port_address pairs[][2] = {
        {infiniband, {.pkey = 0xffff, .gid.global.subnet_prefix = 1}},
        {infiniband, {.pkey = 0x8001}},
        {roce, {.is_ethernet = true, .is_roce_v2 = true}},
    };
    struct errmsg err;

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        for (size_t side = 0; side < 2; side++) {
            CHECK(!port_addresses_match(&pairs[i][side], &pairs[i][!side], false, &err));
            CHECK(port_addresses_match(&pairs[i][side], &pairs[i][!side], true, &err));
        }
    }
    CHECK(!port_addresses_match(&infiniband, &roce, true, &err));
}
