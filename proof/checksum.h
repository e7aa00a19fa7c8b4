/* Contracts for headers.h, checksum.h and checksum.c. */
#pragma once

#include "model.h"

/*@ requires inside: \valid_read(SPAN(at, 2));
    assigns \nothing;
    ensures \result == be16(at); */
static inline uint16_t load_be16(const uint8_t *at);

/*@ requires inside: \valid_read(SPAN(at, 2));
    assigns \nothing; */
static inline uint16_t load_le16(const uint8_t *at);

/*@ requires inside: \valid_read(SPAN(at, 4));
    assigns \nothing; */
static inline uint32_t load_be32(const uint8_t *at);

/*@ requires inside: \valid(SPAN(at, 2));
    assigns at[0], at[1]; */
static inline void store_be16(uint8_t *at, uint32_t value);

/*@ requires inside: \valid(SPAN(at, 2));
    assigns at[0], at[1]; */
static inline void store_le16(uint8_t *at, uint32_t value);

/*@ requires inside: \valid(SPAN(at, 4));
    assigns at[0 .. 3]; */
static inline void store_be32(uint8_t *at, uint32_t value);

/*@ assigns \nothing; */
static inline uint16_t sum_fold(uint32_t sum);

/*@ assigns \nothing; */
static inline uint16_t sum_invert(uint16_t sum);

/*@ requires inside: length <= BH_FRAME_MAX && \valid_read(SPAN(bytes, length));
    assigns \nothing; */
uint16_t sum_scalar(const uint8_t *bytes, uint32_t length);

/* Assumed: the vector code keeps the contract of sum_scalar(). */
/*@ requires inside: length <= BH_FRAME_MAX && \valid_read(SPAN(bytes, length));
    assigns \nothing; */
uint16_t sum_bytes(const uint8_t *bytes, uint32_t length);

/*@ requires inside: \valid_read(SPAN(ip, ip_version == 4 ? 20 : 40));
    requires length <= BH_FRAME_MAX;
    assigns \nothing; */
uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t ip_version, uint8_t protocol,
                           uint32_t length);

/*@ requires inside: 20 <= size <= 60 && \valid(SPAN(ip, size));
    assigns ip[10], ip[11]; */
void checksum_ip4_header(uint8_t *ip, uint32_t size);

/*@ requires length <= BH_FRAME_MAX && \valid(SPAN(bytes, length));
    requires inside: start <= field && field + 2 <= length;
    assigns bytes[field], bytes[field + 1]; */
void checksum_finish(uint8_t *bytes, uint32_t length, uint32_t start, uint32_t field, bool is_tcp);
