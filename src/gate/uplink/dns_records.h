/* Takes the SRV, TXT or MX records out of a name server's answer. Nothing else of it reaches the
 * guest: its addresses would be the real ones, and not those that stand for the names. */
#pragma once

#include "base/bytes.h"

enum {
    DNS_HEADER_SIZE = 12,
    DNS_LABEL_MAX = 63,
    DNS_CLASS_INTERNET = 1,
    DNS_POINTER_TO_QUESTION = 0xc000 | DNS_HEADER_SIZE,
};

/* Writes each of that type as a record of the question's own name, also if it came by way of a
 * CNAME. Returns how many, or -1 if the answer is malformed or they do not fit. */
int dns_copy_records(const uint8_t *answer, size_t size, uint16_t type, struct writer *out);
