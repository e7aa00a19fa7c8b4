/* DNS queries, and the answers to them. */
#include "fuzz.h"
#include "rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_shared();
    struct gate_message lookup;
    char canonical[NAME_SIZE];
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
