#include "wire/counters.h"

const struct counter_info counter_info[COUNTER_COUNT] = {
    [FRAMES_FROM_GUEST] = {"frames-from-guest", "frames taken from the guest", false},
    [BYTES_FROM_GUEST] = {"bytes-from-guest", "their bytes", false},
    [FRAMES_TO_GUEST] = {"frames-to-guest", "frames given to the guest", false},
    [BYTES_TO_GUEST] = {"bytes-to-guest", "their bytes", false},
    [TCP_RETRANSMISSIONS] = {"tcp-retransmissions", "times that the gate sent data again", false},

    [VQ_LAYOUT] = {"vq-layout", "a queue stopped: its size or placing is invalid", true},
    [VQ_AVAIL_JUMP] = {"vq-avail-jump", "a queue stopped: it offered more than it holds", true},
    [VQ_INDEX] = {"vq-index", "a queue stopped: an index lies outside its table", true},
    [VQ_LOOP] = {"vq-loop", "a queue stopped: a chain loops or is too long", true},
    [VQ_INDIRECT] = {"vq-indirect", "a queue stopped: an indirect table is invalid", true},
    [VQ_DIRECTION] = {"vq-direction", "a queue stopped: a buffer faces the wrong way", true},
    [VQ_ADDRESS] = {"vq-address", "a queue stopped: a buffer lies outside guest memory", true},
    [VQ_RX_SPACE] = {"vq-rx-space", "a frame can never fit the guest's receive buffers", true},
    [MEM_TABLE] = {"mem-table", "the link ended: the VMM's memory table is invalid", true},
    [MEM_SHRINK] = {"mem-shrink", "the link ended: guest memory shrank while in use", true},
    [LINK_MESSAGE] = {"link-message", "the link ended: the VMM sent an invalid message", true},
    [LINK_LEGACY] = {"link-legacy",
                     "the guest's driver is legacy virtio; make the device modern (virtio 1)",
                     true},

    [POLICY_MAC] = {"policy-mac", "a frame was not addressed to the gateway", false},
    [POLICY_SOURCE] = {"policy-source", "a packet was not from the guest's address", false},
    [POLICY_VLAN] = {"policy-vlan", "a frame had a VLAN tag", false},
    [POLICY_DEST] = {"policy-dest", "a packet was for port 0, or for no single host", false},
    [POLICY_PROTOCOL] = {"policy-protocol", "a packet was not ARP, or TCP or UDP over IPv4", false},
    [BAD_CHECKSUM] = {"bad-checksum", "a TCP, UDP or ICMP checksum was wrong", false},
    [BAD_DNS] = {"bad-dns", "a DNS query was malformed", false},
    [BAD_DHCP] = {"bad-dhcp", "a DHCP request was malformed", false},
    [BAD_FRAGMENTS] = {"bad-fragments", "fragments overlapped or never became whole", false},

    [LIMIT_FLOWS] = {"limit-flows", "a connection was refused: too many are open at once", true},
    [LIMIT_LOOKUPS] = {"limit-lookups", "a DNS query was dropped: too many are waiting", true},
    [LIMIT_BACKLOG] = {"limit-backlog", "a reply was dropped: the guest is not receiving", false},
    [LIMIT_DATAGRAMS] = {"limit-datagrams", "a datagram was dropped: no room to send it", false},
};
