/* Contracts for offload.h, offload.c and check.c. That of bh_frame_check() is the theorem. */
#pragma once

#include "model.h"

#define LAYOUT (&frame->layout)
#define PACKET SPAN(frame->bytes, frame->layout.length)
#define HOLDS_PACKET (\valid(frame) && \valid(PACKET) && \separated(frame, PACKET))
#define READS(input) (\valid_read(input) && \separated(input, frame) && \separated(input, PACKET))
#define UNSHAPED (frame->shape == BH_PLAIN && frame->progress == 0)
#define SIXTEEN_BITS (offload->csum_start <= 65535 && offload->csum_offset <= 65535)
#define GUEST_FIELD (offload->csum_start + offload->csum_offset)

/*@ requires \valid_read(offload);
    assigns \nothing;
    ensures \result != 0 <==> offload->gso_type == GSO_TCP4 || offload->gso_type == GSO_TCP6; */
static inline bool offload_is_tcp(const struct offload *offload);

/*@ assigns \nothing; */
static uint64_t feature_for(uint8_t gso_type);

/*@ requires inside: \valid_read(SPAN(header, BH_HEADER_SIZE));
    requires \valid(offload);
    assigns *offload;
    ensures SIXTEEN_BITS;
    ensures filled: \initialized(offload); */
enum bh_rule offload_read(const uint8_t *header, uint64_t features, struct offload *offload);

/*@ requires \valid(frame) && 0 <= rule < 64;
    assigns frame->notes; */
static void note(struct bh_frame *frame, enum bh_rule rule);

/*@ requires \valid_read(offload) && \valid_read(layout);
    assigns \nothing;
    ensures whole: \result != 0 ==> whole(layout); */
static bool is_outer_checksum(const struct offload *offload, const struct bh_layout *layout);

/*@ requires \valid_read(offload) && \valid_read(layout) && SIXTEEN_BITS;
    assigns \nothing;
    ensures past_ip_header: \result == BH_ACCEPTED ==> layout->transport <= offload->csum_start;
    ensures inside_packet: \result == BH_ACCEPTED ==> GUEST_FIELD + 2 <= layout->length; */
static enum bh_rule check_checksum_place(const struct offload *offload,
                                         const struct bh_layout *layout);

/*@ requires HOLDS_PACKET && \valid_read(offload) && headers_fit(LAYOUT);
    requires described: describes(LAYOUT, frame->bytes);
    requires store_place: field_in_place(LAYOUT, GUEST_FIELD);
    assigns frame->bytes[GUEST_FIELD], frame->bytes[GUEST_FIELD + 1]; */
static void finish_guest_checksum(const struct offload *offload, struct bh_frame *frame);

/*@ requires \valid_read(offload) && \valid_read(layout);
    assigns \nothing;
    ensures agrees: \result == BH_ACCEPTED ==> whole(layout) &&
        (offload->gso_type == GSO_TCP4 || offload->gso_type == GSO_TCP6 ==> layout->protocol == 6);
    ensures has_size: \result == BH_ACCEPTED ==> offload->gso_size > 0; */
static enum bh_rule check_gso_request(const struct offload *offload,
                                      const struct bh_layout *layout);

/*@ requires HOLDS_PACKET && headers_fit(LAYOUT) && whole(LAYOUT);
    assigns frame->notes, frame->bytes[frame->layout.network + 2 .. frame->layout.network + 11]; */
static void derive_ip_header(struct bh_frame *frame);

/*@ requires HOLDS_PACKET && \valid_read(offload) && headers_fit(LAYOUT) && whole(LAYOUT);
    requires store_place: field_in_place(LAYOUT, outer_field(LAYOUT));
    assigns frame->notes,
        frame->bytes[frame->layout.transport + 4], frame->bytes[frame->layout.transport + 5],
        frame->bytes[outer_field(LAYOUT)], frame->bytes[outer_field(LAYOUT) + 1]; */
static void derive_transport_header(const struct offload *offload, struct bh_frame *frame);

/*@ requires \valid_read(config) && \valid_read(layout) && layout->network <= headers_end;
    assigns \nothing;
    ensures \result == room(config, layout, headers_end); */
static uint32_t room_after(const struct bh_config *config, const struct bh_layout *layout,
                           uint32_t headers_end);

/*@ requires \valid(frame) && room >= 8;
    assigns frame->notes;
    ensures 8 <= \result <= room; */
static uint32_t clamp_size(struct bh_frame *frame, uint32_t size, uint32_t room);

#define SHAPING \
    (HOLDS_PACKET && READS(config) && READS(offload) && UNSHAPED && headers_fit(LAYOUT) && \
     whole(LAYOUT))

/*@ requires SHAPING && frame->layout.protocol == 6;
    assigns frame->notes, frame->shape, frame->segment_size;
    ensures fits: shape_fits(frame); */
static enum bh_rule shape_tcp(const struct bh_config *config, const struct offload *offload,
                              struct bh_frame *frame);

/*@ requires SHAPING && offload->gso_size > 0;
    assigns frame->notes, frame->shape, frame->segment_size;
    ensures fits: shape_fits(frame); */
static enum bh_rule shape_udp_segments(const struct bh_config *config,
                                       const struct offload *offload, struct bh_frame *frame);

/*@ requires SHAPING;
    assigns frame->notes, frame->shape, frame->segment_size;
    ensures fits: shape_fits(frame); */
static enum bh_rule shape_udp_fragments(const struct bh_config *config,
                                        const struct offload *offload, struct bh_frame *frame);

/*@ requires HOLDS_PACKET && \valid_read(config) && 14 <= frame->layout.length <= BH_FRAME_MAX;
    assigns frame->layout;
    ensures frame->layout.length <= \old(frame->layout.length);
    ensures fits: \result == BH_ACCEPTED ==> headers_fit(LAYOUT);
    ensures described: \result == BH_ACCEPTED ==> describes(LAYOUT, frame->bytes); */
static enum bh_rule parse_again(const struct bh_config *config, struct bh_frame *frame);

#define NORMALISED \
    frame->layout, frame->notes, frame->shape, frame->segment_size, frame->checksum_pending

/*@ requires HOLDS_PACKET && READS(config) && READS(offload) && UNSHAPED && headers_fit(LAYOUT);
    assigns NORMALISED, frame->bytes[0 .. frame->layout.length - 1];
    ensures frame->layout.length <= \old(frame->layout.length);
    ensures ready: \result == BH_ACCEPTED ==> ready(frame);
    ensures described: \result == BH_ACCEPTED ==> describes(LAYOUT, frame->bytes); */
static enum bh_rule normalise_gso(const struct bh_config *config, const struct offload *offload,
                                  struct bh_frame *frame);

/*@ requires HOLDS_PACKET && READS(config) && READS(offload) && UNSHAPED && headers_fit(LAYOUT);
    requires SIXTEEN_BITS && frame->checksum_pending == 0;
    requires described: offload->gso_type == GSO_NONE ==> describes(LAYOUT, frame->bytes);
    assigns NORMALISED, frame->bytes[0 .. frame->layout.length - 1];
    ensures frame->layout.length <= \old(frame->layout.length);
    ensures ready: \result == BH_ACCEPTED ==> ready(frame);
    ensures described: \result == BH_ACCEPTED ==> describes(LAYOUT, frame->bytes); */
static enum bh_rule normalise(const struct bh_config *config, const struct offload *offload,
                              struct bh_frame *frame);

/*@ requires \valid_read(config) && \valid(frame) && \valid(SPAN(record, 12 + length));
    requires \separated(config, frame, SPAN(record, 12 + length));
    requires size: 14 <= length <= BH_FRAME_MAX;
    requires UNSHAPED && frame->checksum_pending == 0;
    assigns NORMALISED, frame->bytes, record[12 .. 12 + length - 1];
    ensures \result == BH_ACCEPTED ==>
        frame->bytes == record + 12 && frame->layout.length <= length;
    ensures ready: \result == BH_ACCEPTED ==> ready(frame);
    ensures described: \result == BH_ACCEPTED ==> describes(LAYOUT, frame->bytes); */
static enum bh_rule check_record(const struct bh_config *config, uint8_t *record, uint32_t length,
                                 struct bh_frame *frame);

/*@ requires \valid_read(config) && \valid(frame) && \valid(SPAN(record, length));
    requires \separated(config, frame, SPAN(record, length));
    assigns *frame, record[12 .. length - 1];
    ensures dropped: \result != BH_ACCEPTED <==> frame->finished != 0;
    ensures inside: \result == BH_ACCEPTED ==>
        frame->bytes == record + 12 && 12 + frame->layout.length <= length;
    ensures ready: \result == BH_ACCEPTED ==> ready(frame);
    ensures described: \result == BH_ACCEPTED ==> describes(LAYOUT, frame->bytes);
    ensures store_place: \result == BH_ACCEPTED && frame->checksum_pending != 0 ==>
        field_in_place(LAYOUT, outer_field(LAYOUT)); */
enum bh_rule bh_frame_check(const struct bh_config *config, uint8_t *record, size_t length,
                            struct bh_frame *frame);
