/* Turns an accepted frame into records for a tap. Every header is built from zero. */
#include <string.h>

#include "frame/parse.h"

static void finish_pending_checksum(struct bh_frame *frame)
{
    const struct bh_layout *layout = &frame->layout;
    if (frame->checksum_pending)
        checksum_finish(frame->bytes, layout->length, layout->transport,
                        layout->transport + checksum_offset(layout), layout->protocol == PROTO_TCP);
    frame->checksum_pending = false;
}

static void write_tso_header(const struct bh_frame *frame, uint8_t *header)
{
    const struct bh_layout *layout = &frame->layout;
    bool ecn = frame->bytes[layout->transport + TCP_FLAGS] & FLAG_CWR;
    header[VNET_FLAGS] = VNET_NEEDS_CSUM;
    header[VNET_GSO_TYPE] = (layout->ip_version == 4 ? GSO_TCP4 : GSO_TCP6) | (ecn ? GSO_ECN : 0);
    store_le16(header + VNET_HDR_LEN, layout->payload);
    store_le16(header + VNET_GSO_SIZE, frame->segment_size);
    store_le16(header + VNET_CSUM_START, layout->transport);
    store_le16(header + VNET_CSUM_OFFSET, TCP_CHECKSUM);
}

/* Fills `out` with the frame's first `headers` bytes, a gap, and the next piece of what follows. */
static uint32_t copy_piece(struct bh_frame *frame, uint32_t headers, uint32_t gap, uint8_t *out)
{
    uint32_t left = frame->layout.length - headers - frame->progress;
    uint32_t size = left < frame->segment_size ? left : frame->segment_size;
    memcpy(out, frame->bytes, headers);
    memcpy(out + headers + gap, frame->bytes + headers + frame->progress, size);
    frame->progress += size;
    frame->finished = size == left;
    return headers + gap + size;
}

static void seal_ip_header(const struct bh_layout *layout, uint8_t *out, uint32_t length)
{
    uint8_t *ip = out + layout->network;
    if (layout->ip_version == 4) {
        store_be16(ip + IP4_LENGTH, length - layout->network);
        checksum_ip4_header(ip, layout->transport - layout->network);
    } else {
        store_be16(ip + IP6_LENGTH, length - layout->network - IP6_SIZE);
    }
}

static void adjust_tcp_header(uint8_t *tcp, uint32_t offset, bool is_last)
{
    uint32_t flags = tcp[TCP_FLAGS];
    if (offset > 0) {
        uint32_t advance = offset + (flags & FLAG_SYN ? 1 : 0);
        uint32_t urgent = load_be16(tcp + TCP_URGENT);
        store_be32(tcp + TCP_SEQUENCE, load_be32(tcp + TCP_SEQUENCE) + advance);
        if (flags & FLAG_URG)
            store_be16(tcp + TCP_URGENT, urgent > advance ? urgent - advance : 0);
        flags &= ~(uint32_t)(FLAG_SYN | FLAG_CWR | (urgent > advance ? 0 : FLAG_URG));
    }
    if (!is_last)
        flags &= ~(uint32_t)(FLAG_FIN | FLAG_PSH);
    tcp[TCP_FLAGS] = (uint8_t)flags;
}

static uint32_t cut_segment(struct bh_frame *frame, uint8_t *out)
{
    const struct bh_layout *layout = &frame->layout;
    uint32_t offset = frame->progress;
    uint32_t length = copy_piece(frame, layout->payload, 0, out);
    if (layout->ip_version == 4) {
        uint8_t *id = out + layout->network + IP4_ID;
        store_be16(id, load_be16(id) + offset / frame->segment_size);
    }
    seal_ip_header(layout, out, length);
    if (layout->protocol == PROTO_TCP)
        adjust_tcp_header(out + layout->transport, offset, frame->finished);
    else
        store_be16(out + layout->transport + UDP_LENGTH, length - layout->transport);
    /* The seed counts the whole frame's length; take off what this segment lacks (RFC 1624). */
    uint32_t field = layout->transport + checksum_offset(layout);
    /*@ assert store_place: field_in_place(layout, field) && field + 2 <= length; */
    uint32_t lacking = sum_invert((uint16_t)(layout->length - length));
    store_be16(out + field, sum_fold(load_be16(out + field) + lacking));
    checksum_finish(out, length, layout->transport, field, layout->protocol == PROTO_TCP);
    return length;
}

static uint32_t cut_fragment(struct bh_frame *frame, uint8_t *out)
{
    const struct bh_layout *layout = &frame->layout;
    finish_pending_checksum(frame);
    uint32_t offset = frame->progress, gap = layout->ip_version == 6 ? IP6_FRAGMENT_SIZE : 0;
    uint32_t length = copy_piece(frame, layout->transport, gap, out);
    if (layout->ip_version == 4) {
        store_be16(out + layout->network + IP4_FRAGMENT,
                   offset / 8 | (frame->finished ? 0 : IP4_MORE_FRAGMENTS));
    } else {
        /* With no state to count in, the datagram's own ports and checksum tell it from others. */
        const uint8_t *udp = frame->bytes + layout->transport;
        uint8_t *header = out + layout->transport;
        out[layout->protocol_field] = PROTO_FRAGMENT;
        store_be16(header, PROTO_UDP << 8);
        store_be16(header + 2, offset | (frame->finished ? 0 : 1));
        store_be32(header + 4, load_be32(udp) ^ load_be32(udp + UDP_LENGTH));
    }
    seal_ip_header(layout, out, length);
    return length;
}

size_t bh_frame_next(struct bh_frame *frame, uint8_t scratch[BH_RECORD_MAX], const uint8_t **record)
{
    if (frame->finished)
        return 0;
    bool whole = frame->shape == BH_PLAIN || frame->shape == BH_TSO;
    uint8_t *header = whole ? frame->bytes - BH_HEADER_SIZE : scratch;
    memset(header, 0, BH_HEADER_SIZE);
    *record = header;
    if (frame->shape == BH_FRAGMENT_UDP)
        return BH_HEADER_SIZE + cut_fragment(frame, scratch + BH_HEADER_SIZE);
    if (!whole)
        return BH_HEADER_SIZE + cut_segment(frame, scratch + BH_HEADER_SIZE);
    if (frame->shape == BH_TSO)
        write_tso_header(frame, header);
    else
        finish_pending_checksum(frame);
    frame->finished = true;
    return BH_HEADER_SIZE + frame->layout.length;
}
