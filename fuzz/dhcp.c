/* DHCP requests; and, as the other things that the gateway answers or joins, ARP, ICMP, TCP options
 * and IP fragments. */
#include "frame/checksum.h"
#include "fuzz.h"
#include "rig.h"

static void give_request(struct rig *rig, struct reader options)
{
    uint8_t request[1500] = {1, 1, MAC_SIZE, [236] = 0x63, 0x82, 0x53, 0x63};
    size_t length = MIN(options.left, sizeof request - 240);
    take_copy(&options, request + 240, length);
    rig_give_datagram(rig, UINT32_MAX, 67, request, 240 + length);
}

static void give_frame(struct rig *rig, struct reader *in, bool is_arp)
{
    static uint8_t record[BH_RECORD_MAX];
    struct writer out = writer_of(record, sizeof record);
    put_zeros(&out, BH_HEADER_SIZE);
    put_bytes(&out, gateway_mac, MAC_SIZE);
    put_zeros(&out, MAC_SIZE);
    put_be16(&out, is_arp ? ETHER_ARP : ETHER_IP4);
    uint8_t which = take_u8(in);
    uint16_t fragment = take_le16(in);
    struct reader piece = take_piece(in);
    struct reply header = {GUEST_ADDRESS,
                           GATEWAY_ADDRESS,
                           which & 0x80 ? PROTO_ICMP : PROTO_UDP,
                           (uint32_t)MIN(piece.left, REPLY_TRANSPORT_MAX),
                           0,
                           NULL};
    if (!is_arp)
        put_ip4_header(&out, &header, which % 16, fragment);
    put_bytes(&out, piece.at, header.length);
    rig_give_record(rig, record, out.used);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_shared();
    for (struct reader in = reader_of(data, size); in.left > 0;) {
        uint8_t choice = take_u8(&in) % 6;
        struct reader piece = choice < 4 ? take_piece(&in) : in;
        if (choice == 0)
            give_request(rig, piece);
        else if (choice == 1)
            rig_give_datagram(rig, GATEWAY_ADDRESS, 67, piece.at, piece.left);
        else if (choice < 4)
            rig_give_packet(rig, GATEWAY_ADDRESS, choice == 2 ? PROTO_ICMP : PROTO_TCP, piece.at,
                            piece.left);
        else
            give_frame(rig, &in, choice == 4);
        for (struct gate_message message; rig_hear(rig, &message);)
            continue;
    }
    return 0;
}
