#include "frame/offload.h"

/* The feature that a GSO type needs, or 0 if there is no such type. */
static uint64_t feature_for(uint8_t gso_type)
{
    switch (gso_type) {
    case GSO_TCP4:
        return BH_FEATURE_HOST_TSO4;
    case GSO_TCP6:
        return BH_FEATURE_HOST_TSO6;
    case GSO_UDP_FRAGMENTS:
        return BH_FEATURE_HOST_UFO;
    case GSO_UDP_SEGMENTS:
        return BH_FEATURE_HOST_USO;
    default:
        return 0;
    }
}

enum bh_rule offload_read(const uint8_t *header, uint64_t features, struct offload *offload)
{
    uint32_t start = load_le16(header + VNET_CSUM_START);
    uint32_t offset = load_le16(header + VNET_CSUM_OFFSET);
    uint32_t gso_size = load_le16(header + VNET_GSO_SIZE);
    uint8_t gso_type = header[VNET_GSO_TYPE] % GSO_ECN;
    bool needs_csum = header[VNET_FLAGS] % 2 == VNET_NEEDS_CSUM;
    bool is_gso = gso_type != GSO_NONE, ecn_bit = header[VNET_GSO_TYPE] >= GSO_ECN;

    offload->needs_csum = needs_csum;
    offload->csum_start = needs_csum ? start : 0;
    offload->csum_offset = needs_csum ? offset : 0;
    offload->gso_type = gso_type;
    offload->gso_size = is_gso ? gso_size : 0;
    offload->ecn = is_gso && ecn_bit;
    offload->ignored_something =
        header[VNET_FLAGS] > VNET_NEEDS_CSUM || load_le16(header + VNET_HDR_LEN) != 0 ||
        load_le16(header + VNET_NUM_BUFFERS) != 0 || (!needs_csum && start + offset != 0) ||
        (!is_gso && (gso_size != 0 || ecn_bit));

    uint64_t needed = feature_for(gso_type);
    if (is_gso && (needed == 0 || (ecn_bit && !offload_is_tcp(offload))))
        return BH_GSO_TYPE;
    needed |= (needs_csum ? BH_FEATURE_CSUM : 0) | (offload->ecn ? BH_FEATURE_HOST_ECN : 0);
    return (features & needed) == needed ? BH_ACCEPTED : BH_HDR_FEATURE;
}
