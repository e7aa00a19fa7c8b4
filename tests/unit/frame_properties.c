#include "frame_properties.h"

#include <stdio.h>

#include "canonical.h"
#include "frame/checksum.h"

static void check_output(const struct bh_config *config, const uint8_t *output, size_t length)
{
    static uint8_t scratch[BH_RECORD_MAX];
    const char *complaint = canonical_complaint(output, length, config->mtu);
    if (complaint) {
        fprintf(stderr, "not canonical: %s\n", complaint);
        abort();
    }
    AUTO_FREE uint8_t *copy = memcpy(allocate(length, 1), output, length);
    struct bh_config again = *config;
    struct bh_frame frame;
    const uint8_t *second;
    again.features = BH_FEATURES_DEFAULT;
    INVARIANT(bh_frame_check(&again, copy, length, &frame) == BH_ACCEPTED);
    INVARIANT(bh_frame_next(&frame, scratch, &second) == length &&
              memcmp(second, output, length) == 0);
    INVARIANT(bh_frame_next(&frame, scratch, &second) == 0);
}

enum bh_rule frame_check_properties(const struct bh_config *config, const uint8_t *record,
                                    size_t length, uint64_t *notes)
{
    static uint8_t scratch[BH_RECORD_MAX];
    /* Of the exact size, so that the sanitizer sees any access past the end. */
    AUTO_FREE uint8_t *copy = memcpy(allocate(MAX(length, 1), 1), record, length);
    struct bh_frame frame;
    enum bh_rule rule = bh_frame_check(config, copy, length, &frame);
    const uint8_t *output;
    *notes = frame.notes;
    for (size_t size; (size = bh_frame_next(&frame, scratch, &output)) > 0;) {
        INVARIANT(rule == BH_ACCEPTED);
        check_output(config, output, size);
    }
    return rule;
}

static bool rarely(struct reader *choices)
{
    return take_u8(choices) >= 240;
}

static bool sometimes(struct reader *choices)
{
    return take_u8(choices) >= 192;
}

static uint32_t usually(struct reader *choices, uint32_t value)
{
    if (!rarely(choices))
        return value;
    uint32_t other = take_be16(choices);
    return other % 4 == 0   ? 0
           : other % 4 == 1 ? value + other / 4 % 33 - 16
           : other % 4 == 2 ? other / 4 % 80
                            : other;
}

static void put_chosen(struct writer *out, struct reader *choices, size_t length)
{
    take_copy(choices, put_space(out, length), length);
}

static void put_ip4(struct writer *out, struct reader *choices, uint8_t protocol)
{
    size_t options = sometimes(choices) ? take_u8(choices) % 11 : 0;
    put_u8(out, usually(choices, 0x45 + (uint32_t)options));
    put_chosen(out, choices, 5);
    put_be16(out, usually(choices, IP4_DONT_FRAGMENT));
    put_u8(out, 64);
    put_u8(out, protocol);
    put_chosen(out, choices, 10 + 4 * options);
}

static void put_ip6(struct writer *out, struct reader *choices, uint8_t protocol)
{
    static const uint8_t kinds[] = {PROTO_HOP_BY_HOP, PROTO_ROUTING, PROTO_FRAGMENT,
                                    PROTO_AUTHENTICATION, PROTO_OPTIONS};
    put_u8(out, usually(choices, 0x60));
    put_zeros(out, 5);
    uint8_t *next = put_space(out, 1);
    put_chosen(out, choices, 33);
    for (size_t count = sometimes(choices) ? take_u8(choices) % 18 : 0; count > 0; count--) {
        *next = kinds[take_u8(choices) % COUNT_OF(kinds)];
        next = put_space(out, 1);
        put_u8(out, usually(choices, 0));
        put_be16(out, usually(choices, 0));
        put_zeros(out, 4);
    }
    *next = protocol;
}

static void put_transport(struct writer *out, struct reader *choices, bool tcp)
{
    size_t start = out->used, options = tcp ? take_u8(choices) % 11 : 0;
    put_chosen(out, choices, tcp ? TCP_SIZE + 4 * options : UDP_SIZE);
    size_t room = BH_RECORD_MAX + 32 - out->used, wish = take_be16(choices);
    bool may_be_huge = rarely(choices);
    size_t payload = may_be_huge && rarely(choices) ? room - wish % 256
                                                    : wish % (sometimes(choices) ? 4000 : 64);
    memset(put_space(out, payload), take_u8(choices), payload);
    if (tcp) {
        out->start[start + TCP_DATA_OFFSET] =
            (uint8_t)(usually(choices, 5 + (uint32_t)options) << 4);
        out->start[start + TCP_FLAGS] &= sometimes(choices) ? 0xff : FLAG_ACK | FLAG_PSH;
    } else {
        store_be16(out->start + start + UDP_LENGTH,
                   usually(choices, (uint32_t)(out->used - start)));
    }
}

static void choose_config(struct reader *choices, struct bh_config *config)
{
    *config = (struct bh_config){.features = UINT64_MAX, .mtu = 1500, .max_vlan_tags = 2};
    if (rarely(choices))
        config->features = take_be64(choices);
    if (rarely(choices))
        config->mtu = (uint32_t)take_be16(choices) >> take_u8(choices) % 10U;
    config->flags = rarely(choices) ? BH_SEGMENT_ALL : 0;
}

static void choose_offload(struct reader *choices, uint8_t *header, size_t start, bool six,
                           bool tcp)
{
    uint32_t kind = take_u8(choices) % 4;
    uint32_t udp_type = kind == 2 ? GSO_UDP_FRAGMENTS : GSO_UDP_SEGMENTS;
    uint32_t tcp_type = (six ? GSO_TCP6 : GSO_TCP4) | (rarely(choices) ? GSO_ECN : 0);
    header[VNET_FLAGS] = (uint8_t)usually(choices, kind > 0);
    header[VNET_GSO_TYPE] = (uint8_t)usually(choices, kind < 2 ? GSO_NONE
                                                      : tcp    ? tcp_type
                                                               : udp_type);
    store_le16(header + VNET_HDR_LEN, usually(choices, 0));
    store_le16(header + VNET_GSO_SIZE, usually(choices, kind < 2 ? 0 : 1200));
    store_le16(header + VNET_CSUM_START, usually(choices, (uint32_t)start));
    store_le16(header + VNET_CSUM_OFFSET, usually(choices, tcp ? TCP_CHECKSUM : UDP_CHECKSUM));
}

size_t frame_from_choices(struct reader *choices, struct bh_config *config, uint8_t *out)
{
    struct writer record = writer_of(out, BH_RECORD_MAX + 64);
    bool six = take_u8(choices) & 1, tcp = take_u8(choices) & 1;
    choose_config(choices, config);
    put_zeros(&record, BH_HEADER_SIZE + 2 * MAC_SIZE);
    for (size_t tags = sometimes(choices) ? take_u8(choices) % 4 : 0; tags > 0; tags--)
        put_be32(&record, (uint32_t)(tags == 2 ? ETHER_VLAN_OUTER : ETHER_VLAN) << 16 | 5);
    put_be16(&record, usually(choices, six ? ETHER_IP6 : ETHER_IP4));
    size_t network = record.used;
    (six ? put_ip6 : put_ip4)(&record, choices,
                              (uint8_t)usually(choices, tcp ? PROTO_TCP : PROTO_UDP));
    size_t transport = record.used;
    put_transport(&record, choices, tcp);
    uint32_t ip_length = (uint32_t)(record.used - network - (six ? IP6_SIZE : 0));
    store_be16(out + network + (six ? IP6_LENGTH : IP4_LENGTH),
               usually(choices, ip_length > IP_LENGTH_MAX ? 0 : ip_length));
    if (!six && !rarely(choices))
        checksum_ip4_header(out + network, (uint32_t)(transport - network));
    choose_offload(choices, out, transport - BH_HEADER_SIZE, six, tcp);
    put_zeros(&record, rarely(choices) ? take_u8(choices) % 32 : 0);
    size_t length = usually(choices, (uint32_t)record.used);
    return MIN(length, record.used);
}
