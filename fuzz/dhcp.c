/* DHCP requests; and, as the other things that the gateway answers or joins, ARP, neighbour
 * discovery, ICMP, TCP options and fragments, in both families. */
#include "frame/checksum.h"
#include "fuzz.h"
#include "rig.h"

static void give_request(struct rig *rig, struct reader options)
{
    uint8_t request[1500] = {1, 1, MAC_SIZE, [236] = 0x63, 0x82, 0x53, 0x63};
    size_t length = MIN(options.left, sizeof request - 240);
    take_copy(&options, request + 240, length);
    rig_give_datagram(rig, ip4_address(UINT32_MAX), 67, request, 240 + length);
}

static void give_frame(struct rig *rig, struct reader *in, struct ip_address gateway, bool is_arp)
{
    static uint8_t record[BH_RECORD_MAX];
    struct writer out = writer_of(record, sizeof record);
    bool four = is_ip4(gateway);
    put_zeros(&out, BH_HEADER_SIZE);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_zeros(&out, MAC_SIZE);
    put_be16(&out, is_arp ? ETHER_ARP : four ? ETHER_IP4 : ETHER_IP6);
    uint8_t which = take_u8(in);
    uint8_t protocol = !(which & 0x80) ? PROTO_UDP : four ? PROTO_ICMP : PROTO_ICMP6;
    uint16_t fragment = take_le16(in);
    struct reader piece = take_piece(in);
    uint32_t length = (uint32_t)MIN(piece.left, TRANSPORT4_MAX);
    if (!is_arp && four) {
        put_ip4_header(&out,
                       &(struct reply){rig_guest(gateway), gateway, protocol, .length = length},
                       which % 16, fragment);
    } else if (!is_arp) {
        put_ip6_header(&out, &(struct reply){rig_guest(gateway), gateway, PROTO_FRAGMENT,
                                             .length = IP6_FRAGMENT_SIZE + length});
        put_le16(&out, which & 0x40 ? PROTO_OPTIONS : protocol);
        put_be16(&out, fragment);
        put_be32(&out, which % 16);
    }
    put_bytes(&out, piece.at, length);
    rig_give_record(rig, record, out.used);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_shared();
    for (struct reader in = reader_of(data, size); in.left > 0;) {
        uint8_t byte = take_u8(&in), choice = byte % 6;
        struct ip_address gateway = byte >= 192 ? gateway6 : ip4_address(GATEWAY_ADDRESS);
        uint8_t icmp = is_ip4(gateway) ? PROTO_ICMP : PROTO_ICMP6;
        struct reader piece = choice < 4 ? take_piece(&in) : in;
        if (choice == 0)
            give_request(rig, piece);
        else if (choice == 1)
            rig_give_datagram(rig, gateway, 67, piece.at, piece.left);
        else if (choice < 4)
            rig_give_packet(rig, gateway, choice == 2 ? icmp : PROTO_TCP, piece.at, piece.left);
        else
            give_frame(rig, &in, gateway, choice == 4);
        for (struct gate_message message; rig_hear(rig, &message);)
            continue;
    }
    return 0;
}
