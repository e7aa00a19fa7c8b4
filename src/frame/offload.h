/* What a virtio_net_hdr asks for. */
#pragma once

#include "bulkhead/frame.h"
#include "frame/headers.h"

/* Fields that carry no meaning in this request are zero. */
struct offload {
    uint32_t csum_start, csum_offset;
    uint32_t gso_size;
    uint8_t gso_type; /* without the ECN bit */
    bool needs_csum;
    bool ecn;
    bool ignored_something;
};

enum bh_rule offload_read(const uint8_t *header, uint64_t features, struct offload *offload);

static inline bool offload_is_tcp(const struct offload *offload)
{
    return offload->gso_type == GSO_TCP4 || offload->gso_type == GSO_TCP6;
}
