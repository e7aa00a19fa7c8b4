/* What must hold of the frame core for any record at all. The seeded tests and the fuzzer share it.
 */
#pragma once

#include "base/bytes.h"
#include "bulkhead/frame.h"

/* Ends the process unless every output is canonical and passes a second time unchanged. */
enum bh_rule frame_check_properties(const struct bh_config *config, const uint8_t *record,
                                    size_t length, uint64_t *notes);

/* Spends `choices` on a record that is mostly well-formed, since random bytes seldom get past an
 * IP header. Returns its length. `out` has room for BH_RECORD_MAX + 64 bytes. */
size_t frame_from_choices(struct reader *choices, struct bh_config *config, uint8_t *out);
