/* Holds what the header asks for against what the frame is, and normalises the frame. */
#include "frame/offload.h"
#include "frame/parse.h"

enum {
    SEGMENT_SIZE_MIN = 8
}; /* Linux's own floor */

static void note(struct bh_frame *frame, enum bh_rule rule)
{
    frame->notes |= UINT64_C(1) << rule;
}

static bool is_outer_checksum(const struct offload *offload, const struct bh_layout *layout)
{
    return has_transport(layout) && offload->csum_start == layout->transport &&
           offload->csum_offset == checksum_offset(layout);
}

static enum bh_rule check_checksum_place(const struct offload *offload,
                                         const struct bh_layout *layout)
{
    if (offload->csum_start + offload->csum_offset + 2 > layout->length)
        return BH_CSUM_BOUNDS;
    if (offload->csum_start < layout->transport)
        return BH_CSUM_IN_HEADER;
    return BH_ACCEPTED;
}

/* The one store at an offset that the guest chose. */
static void finish_guest_checksum(const struct offload *offload, struct bh_frame *frame)
{
    checksum_finish(frame->bytes, frame->layout.length, offload->csum_start,
                    offload->csum_start + offload->csum_offset, false);
}

static enum bh_rule check_gso_request(const struct offload *offload, const struct bh_layout *layout)
{
    bool tcp = offload_is_tcp(offload);
    if (!has_transport(layout) || layout->protocol != (tcp ? PROTO_TCP : PROTO_UDP) ||
        (tcp && layout->ip_version != (offload->gso_type == GSO_TCP4 ? 4 : 6)))
        return BH_GSO_PROTO;
    if (offload->needs_csum && !is_outer_checksum(offload, layout))
        return BH_GSO_CSUM;
    return offload->gso_size == 0 ? BH_GSO_SIZE_ZERO : BH_ACCEPTED;
}

static void derive_ip_header(struct bh_frame *frame)
{
    uint8_t *ip = frame->bytes + frame->layout.network;
    uint32_t size = frame->layout.transport - frame->layout.network;
    uint32_t length = frame->layout.length - frame->layout.network;
    bool is_ip4 = frame->layout.ip_version == 4;
    uint8_t *length_field = ip + (is_ip4 ? IP4_LENGTH : IP6_LENGTH);
    if (load_be16(length_field) == 0)
        note(frame, BH_IP_LENGTH_ZERO);
    if (is_ip4 && sum_scalar(ip, size) != 0xffff)
        note(frame, BH_IP4_CSUM);
    store_be16(length_field, is_ip4 ? length : length - IP6_SIZE);
    if (is_ip4)
        checksum_ip4_header(ip, size);
}

static void derive_transport_header(const struct offload *offload, struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    uint8_t *transport = frame->bytes + layout->transport;
    uint32_t length = layout->length - layout->transport;
    if (layout->protocol == PROTO_UDP && load_be16(transport + UDP_LENGTH) != length) {
        note(frame, BH_UDP_LENGTH);
        store_be16(transport + UDP_LENGTH, length);
    }
    if (!offload->needs_csum)
        note(frame, BH_GSO_NO_CSUM);
    /* Under a source route only the guest's seed knows the final destination. A wrong one spoils
     * the guest's own checksums and nothing else, since such frames are cut in software. */
    if (!layout->source_routed || !offload->needs_csum)
        store_be16(transport + checksum_offset(layout),
                   sum_pseudo_header(frame->bytes + layout->network, layout->ip_version,
                                     layout->protocol, length));
}

/* How much fits in the MTU after the first `headers_end` bytes of the frame. */
static uint32_t room_after(const struct bh_config *config, const struct bh_layout *layout,
                           uint32_t headers_end)
{
    uint32_t headers = headers_end - layout->network;
    if (config->flags & BH_TERMINATING)
        return BH_FRAME_MAX;
    return config->mtu > headers ? config->mtu - headers : 0;
}

static uint32_t clamp_size(struct bh_frame *frame, uint32_t size, uint32_t room)
{
    if (size >= SEGMENT_SIZE_MIN && size <= room)
        return size;
    note(frame, BH_GSO_SIZE_RANGE);
    return size < SEGMENT_SIZE_MIN ? SEGMENT_SIZE_MIN : room;
}

static enum bh_rule shape_tcp(const struct bh_config *config, const struct offload *offload,
                              struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    uint32_t room = room_after(config, layout, layout->payload);
    if (room < SEGMENT_SIZE_MIN)
        return BH_FRAME_MTU;
    frame->segment_size = clamp_size(frame, offload->gso_size, room);
    if (layout->length - layout->payload <= frame->segment_size)
        return BH_ACCEPTED;
    uint8_t flags = frame->bytes[layout->transport + TCP_FLAGS];
    if (offload->ecn != ((flags & FLAG_CWR) != 0))
        note(frame, BH_GSO_ECN);
    uint32_t simple_transport = ETHERNET_SIZE + (layout->ip_version == 4 ? IP4_SIZE : IP6_SIZE);
    bool complex = layout->network != ETHERNET_SIZE || layout->transport != simple_transport ||
                   (flags & (FLAG_SYN | FLAG_RST | FLAG_URG)) != 0;
    if (complex)
        note(frame, BH_GSO_COMPLEX);
    frame->shape = complex || (config->flags & BH_SEGMENT_ALL) ? BH_SEGMENT_TCP : BH_TSO;
    return BH_ACCEPTED;
}

static enum bh_rule shape_udp_segments(const struct bh_config *config,
                                       const struct offload *offload, struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    if (layout->length - layout->payload <= offload->gso_size)
        return BH_ACCEPTED;
    /* Another size would move the boundaries between datagrams. */
    if (offload->gso_size > room_after(config, layout, layout->payload))
        return BH_FRAME_MTU;
    note(frame, BH_GSO_COMPLEX);
    frame->segment_size = offload->gso_size;
    frame->shape = BH_SEGMENT_UDP;
    return BH_ACCEPTED;
}

static enum bh_rule shape_udp_fragments(const struct bh_config *config,
                                        const struct offload *offload, struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    if (layout->length - layout->transport <= room_after(config, layout, layout->transport))
        return BH_ACCEPTED;
    uint32_t added = layout->ip_version == 6 ? IP6_FRAGMENT_SIZE : 0;
    uint32_t room = room_after(config, layout, layout->transport + added);
    if (room < SEGMENT_SIZE_MIN)
        return BH_FRAME_MTU;
    note(frame, BH_GSO_COMPLEX);
    frame->segment_size = clamp_size(frame, offload->gso_size, room) / 8 * 8;
    frame->shape = BH_FRAGMENT_UDP;
    return BH_ACCEPTED;
}

static enum bh_rule parse_again(const struct bh_config *config, struct bh_frame *frame)
{
    return frame_parse(frame->bytes, frame->layout.length, config->max_vlan_tags, STRICT,
                       &frame->layout);
}

static enum bh_rule normalise_gso(const struct bh_config *config, const struct offload *offload,
                                  struct bh_frame *frame)
{
    enum bh_rule rule = check_gso_request(offload, &frame->layout);
    if (rule != BH_ACCEPTED)
        return rule;
    derive_ip_header(frame);
    derive_transport_header(offload, frame);
    frame->checksum_pending = true;
    rule = parse_again(config, frame);
    if (rule == BH_ACCEPTED)
        rule = check_gso_request(offload, &frame->layout);
    if (rule != BH_ACCEPTED)
        return rule;
    if (offload_is_tcp(offload))
        rule = shape_tcp(config, offload, frame);
    else if (offload->gso_type == GSO_UDP_SEGMENTS)
        rule = shape_udp_segments(config, offload, frame);
    else
        rule = shape_udp_fragments(config, offload, frame);
    if (rule == BH_ACCEPTED && frame->shape == BH_PLAIN)
        note(frame, BH_GSO_SINGLE);
    return rule;
}

static enum bh_rule normalise(const struct bh_config *config, const struct offload *offload,
                              struct bh_frame *frame)
{
    bool is_gso = offload->gso_type != GSO_NONE;
    if (frame->layout.is_fragment && (is_gso || offload->needs_csum))
        return BH_FRAG_OFFLOAD;
    if (offload->needs_csum) {
        enum bh_rule rule = check_checksum_place(offload, &frame->layout);
        if (rule != BH_ACCEPTED)
            return rule;
    }
    if (is_gso)
        return normalise_gso(config, offload, frame);
    if (!offload->needs_csum)
        return BH_ACCEPTED;
    if (is_outer_checksum(offload, &frame->layout)) {
        frame->checksum_pending = true;
        return BH_ACCEPTED;
    }
    note(frame, BH_CSUM_OTHER);
    finish_guest_checksum(offload, frame);
    return parse_again(config, frame);
}

static enum bh_rule check_record(const struct bh_config *config, uint8_t *record, uint32_t length,
                                 struct bh_frame *frame)
{
    struct offload offload;
    enum bh_rule rule = offload_read(record, config->features, &offload);
    if (offload.ignored_something)
        note(frame, BH_HDR_IGNORED);
    if (rule != BH_ACCEPTED)
        return rule;
    enum leniency leniency = offload.gso_type == GSO_NONE ? STRICT
                             : offload_is_tcp(&offload)   ? LENIENT_TCP
                                                          : LENIENT_UDP;
    frame->bytes = record + BH_HEADER_SIZE;
    rule = frame_parse(frame->bytes, length, config->max_vlan_tags, leniency, &frame->layout);
    if (rule != BH_ACCEPTED)
        return rule;
    if (frame->layout.length < length)
        note(frame, BH_IP_PADDING);
    rule = normalise(config, &offload, frame);
    if (rule != BH_ACCEPTED || frame->shape != BH_PLAIN)
        return rule;
    uint32_t room = room_after(config, &frame->layout, frame->layout.network);
    return frame->layout.length - frame->layout.network > room ? BH_FRAME_MTU : BH_ACCEPTED;
}

enum bh_rule bh_frame_check(const struct bh_config *config, uint8_t *record, size_t length,
                            struct bh_frame *frame)
{
    *frame = (struct bh_frame){.shape = BH_PLAIN, .finished = true};
    if (length < BH_HEADER_SIZE + ETHERNET_SIZE)
        return BH_FRAME_SHORT;
    if (length > BH_RECORD_MAX)
        return BH_FRAME_LONG;
    enum bh_rule rule = check_record(config, record, (uint32_t)length - BH_HEADER_SIZE, frame);
    frame->finished = rule != BH_ACCEPTED;
    return rule;
}
