/* What the gate counts. Malformed, forbidden and over a limit are different counters. */
#pragma once

#include "base/base.h"
#include "bulkhead/frame.h"

enum counter {
    FRAMES_FROM_GUEST,
    BYTES_FROM_GUEST,
    FRAMES_TO_GUEST,
    BYTES_TO_GUEST,
    TCP_RETRANSMISSIONS,

    VQ_LAYOUT,
    VQ_AVAIL_JUMP,
    VQ_INDEX,
    VQ_LOOP,
    VQ_INDIRECT,
    VQ_DIRECTION,
    VQ_ADDRESS,
    VQ_RX_SPACE,
    MEM_TABLE,
    MEM_SHRINK,
    LINK_MESSAGE,
    LINK_LEGACY,
    LINK_MTU,

    POLICY_MAC,
    POLICY_SOURCE,
    POLICY_VLAN,
    POLICY_DEST,
    POLICY_PROTOCOL,
    BAD_CHECKSUM,
    BAD_DNS,
    BAD_DHCP,
    BAD_FRAGMENTS,

    LIMIT_FLOWS,
    LIMIT_LOOKUPS,
    LIMIT_BACKLOG,
    LIMIT_DATAGRAMS,
    LIMIT_RATE,
    LIMIT_HELLOS,

    TAP_SEGMENTING,
    TAP_REFUSED,
    TAP_MALFORMED,
    COUNTER_COUNT
};

struct counters {
    uint64_t dropped[BH_RULE_COUNT]; /* frames, by the rule that dropped them */
    uint64_t mended[BH_RULE_COUNT];  /* frames in which a rule ignored or mended something */
    uint64_t other[COUNTER_COUNT];
};

/* Takes what bh_frame_check() said. */
static inline void counters_add_verdict(struct counters *counters, enum bh_rule rule,
                                        uint64_t notes)
{
    counters->dropped[rule] += rule != BH_ACCEPTED;
    for (; notes; notes &= notes - 1)
        counters->mended[__builtin_ctzll(notes)]++;
}

struct counter_info {
    const char *name;
    const char *meaning;
    bool worth_telling; /* the user hears of the first one */
};

extern const struct counter_info counter_info[COUNTER_COUNT];
