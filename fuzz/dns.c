/* DNS queries, and the answers to them; and the same bytes as a name server's answer. */
#include "fuzz.h"
#include "gate/uplink/dns_records.h"
#include "rig.h"

/* What was copied, under a question of its own, copies to the same again. */
static void try_records(const uint8_t *data, size_t size, uint16_t type)
{
    static const uint8_t start[] = {[5] = 1, [DNS_HEADER_SIZE + 4] = 0};
    uint8_t once[2 * KIB], twice[sizeof once];
    struct writer first = writer_of(once, sizeof once), second = writer_of(twice, sizeof twice);
    put_bytes(&first, start, sizeof start);
    int count = dns_copy_records(data, size, type, &first);
    if (count < 0)
        return;
    store_be16(once + 6, (uint16_t)count);
    put_bytes(&second, once, sizeof start);
    INVARIANT(dns_copy_records(once, first.used, type, &second) == count);
    INVARIANT(first.used == second.used && memcmp(once, twice, first.used) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_shared();
    struct gate_message lookup;
    char canonical[NAME_SIZE];
    try_records(data, size, DNS_TYPE_MX);
    try_records(data, size, DNS_TYPE_TXT);
    try_records(data, size, DNS_TYPE_SRV);
    rig_give_datagram(rig, size % 2 ? gateway6 : ip4_address(GATEWAY_ADDRESS), 53, data, size);
    if (!rig_hear(rig, &lookup))
        return 0;
    INVARIANT(lookup.type == GATE_LOOKUP && name_canonical(lookup.name, canonical) &&
              strcmp(canonical, lookup.name) == 0);
    const struct gate_message answer = {.type = GATE_LOOKUP_ANSWER,
                                        .id = lookup.id,
                                        .answer = data[0] % ANSWER_COUNT,
                                        .address = SYNTHETIC_BASE + 1};
    rig->gate.uplink->answered(rig->gate.uplink, &answer, -1);
    INVARIANT(rig->gate.counters.other[FRAMES_TO_GUEST] == 1);
    return 0;
}
