/* A guest could fetch a stored echo in ranges too short to match. So the server is asked for a
 * margin on either side, and that is cut off again after masking. */
#pragma once

#include "base/base.h"

struct byte_range {
    bool is_widened;
    bool from_end; /* then `last` is how many */
    uint64_t first, last, margin;
    uint64_t skip, keep; /* of the reply's body */
};

struct range_text {
    char text[80];
};

enum narrowing {
    NARROWED,
    BEYOND_THE_END,
    NOT_AS_ASKED,
};

/* Takes and gives the value of Range. False unless it is one range of bytes. */
MUST_CHECK bool byte_range_widen(struct byte_range *range, const char *asked, size_t margin,
                                 struct range_text *out);
/* Takes and gives the value of Content-Range. `*length` becomes that of the server's body. */
enum narrowing byte_range_narrow(struct byte_range *range, const char *given, uint64_t *length,
                                 struct range_text *out);
