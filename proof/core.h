/* The shipped sources under their contracts. Only Frama-C reads this folder. */
#include "check.h"
#include "checksum.h"
#include "emit.h"
#include "libc.h"
#include "parse.h"

#include "frame/check.c"
#include "frame/checksum.c"
#include "frame/emit.c"
#include "frame/offload.c"
#include "frame/parse.c"

/* A caller as the public header describes it. Its proof shows that bh_frame_check() gives
 * bh_frame_next() all that it requires, and that every frame comes to an end. */
/*@ requires \valid_read(config) && \valid(frame) && \valid(out);
    requires \valid(SPAN(record, length)) && \valid(SCRATCH);
    requires \separated(config, frame, out, SPAN(record, length), SCRATCH); */
void check_and_emit(const struct bh_config *config, uint8_t *record, size_t length,
                    struct bh_frame *frame, uint8_t *scratch, const uint8_t **out)
{
    bh_frame_check(config, record, length, frame);
    /*@ loop invariant frame->finished == 0 ==>
            ready(frame) && frame->bytes == record + 12 && 12 + frame->layout.length <= length;
        loop assigns *frame, *out, scratch[0 .. BH_RECORD_MAX - 1], record[0 .. length - 1];
        loop variant frame->finished != 0 ? 0 : 0x100000000 - frame->progress; */
    while (!frame->finished)
        bh_frame_next(frame, scratch, out);
}
