/* Contracts for emit.c. */
#pragma once

#include "check.h"

#define OUT SPAN(out, BH_FRAME_MAX)
#define HOLDS_OUT (\valid(OUT) && \separated(OUT, frame) && \separated(OUT, PACKET))
#define ADVANCES (frame->finished != 0 || frame->progress > \old(frame->progress))
#define RECORD SPAN(frame->bytes - 12, 12 + frame->layout.length)
/* Two bytes, or none. */
#define PENDING_FIELD \
    frame->bytes[outer_field(LAYOUT) .. \
                 outer_field(LAYOUT) + (frame->checksum_pending != 0 ? 1 : -1)]
#define SCRATCH SPAN(scratch, BH_RECORD_MAX)

/*@ requires HOLDS_PACKET && headers_fit(LAYOUT);
    requires store_place: frame->checksum_pending != 0 ==>
        field_in_place(LAYOUT, outer_field(LAYOUT));
    assigns frame->checksum_pending, PENDING_FIELD;
    ensures frame->checksum_pending == 0; */
static void finish_pending_checksum(struct bh_frame *frame);

/*@ requires HOLDS_PACKET && headers_fit(LAYOUT) && whole(LAYOUT) && frame->layout.protocol == 6;
    requires \valid(SPAN(header, 12));
    assigns header[0 .. 11]; */
static void write_tso_header(const struct bh_frame *frame, uint8_t *header);

/*@ requires HOLDS_PACKET && HOLDS_OUT;
    requires headers + frame->progress <= frame->layout.length <= BH_FRAME_MAX;
    requires fits: gap == 0 || headers + gap + frame->segment_size <= BH_FRAME_MAX;
    requires headers > 0 && frame->segment_size > 0;
    assigns frame->progress, frame->finished, out[0 .. BH_FRAME_MAX - 1];
    ensures headers + gap <= \result <= BH_FRAME_MAX && \result <= frame->layout.length + gap;
    ensures headers + frame->progress <= frame->layout.length;
    ensures advances: ADVANCES; */
static uint32_t copy_piece(struct bh_frame *frame, uint32_t headers, uint32_t gap, uint8_t *out);

/*@ requires \valid_read(layout) && \valid(OUT) && \separated(layout, OUT);
    requires ip_header_fits(layout) && layout->ip_version != 0 && layout->transport <= length;
    assigns out[layout->network + 2 .. layout->network + 11]; */
static void seal_ip_header(const struct bh_layout *layout, uint8_t *out, uint32_t length);

/*@ requires inside: \valid(SPAN(tcp, 20));
    assigns tcp[0 .. 19]; */
static void adjust_tcp_header(uint8_t *tcp, uint32_t offset, bool is_last);

/*@ requires HOLDS_PACKET && HOLDS_OUT && ready(frame);
    requires frame->shape == BH_SEGMENT_TCP || frame->shape == BH_SEGMENT_UDP;
    assigns frame->progress, frame->finished, out[0 .. BH_FRAME_MAX - 1];
    ensures \result <= BH_FRAME_MAX;
    ensures ready: ready(frame);
    ensures advances: ADVANCES; */
static uint32_t cut_segment(struct bh_frame *frame, uint8_t *out);

/*@ requires HOLDS_PACKET && HOLDS_OUT && ready(frame) && frame->shape == BH_FRAGMENT_UDP;
    assigns frame->progress, frame->finished, frame->checksum_pending, out[0 .. BH_FRAME_MAX - 1],
        PENDING_FIELD;
    ensures \result <= BH_FRAME_MAX;
    ensures ready: ready(frame);
    ensures advances: ADVANCES; */
static uint32_t cut_fragment(struct bh_frame *frame, uint8_t *out);

/*@ requires \valid(frame) && \valid(record) && \valid(SCRATCH);
    requires \separated(frame, record, SCRATCH);
    requires ready: frame->finished == 0 ==> ready(frame);
    requires frame->finished == 0 ==> \valid(RECORD) &&
        \separated(RECORD, frame) && \separated(RECORD, record) && \separated(RECORD, SCRATCH);
    assigns frame->progress, frame->finished, frame->checksum_pending, *record,
        scratch[0 .. BH_RECORD_MAX - 1], frame->bytes[-12 .. frame->layout.length - 1];
    ensures ends: \result == 0 <==> \old(frame->finished) != 0;
    ensures inside: \result != 0 ==>
        \result <= BH_RECORD_MAX && \valid_read(SPAN(*record, \result));
    ensures ready: frame->finished == 0 ==> ready(frame);
    ensures advances: \result != 0 ==> ADVANCES; */
size_t bh_frame_next(struct bh_frame *frame, uint8_t scratch[BH_RECORD_MAX],
                     const uint8_t **record);
