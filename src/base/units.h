/* Sizes, durations and times as people write them. */
#pragma once

#include "base/error.h"

/* Bytes, or K, M, G or T (binary), with an optional fraction and a trailing B or iB. */
MUST_CHECK bool parse_size(const char *text, uint64_t *bytes, struct error *error);
/* Seconds, or ms, s, m, h or d, with an optional fraction. Parts add up, as in 1h30m. */
MUST_CHECK bool parse_duration(const char *text, uint64_t *milliseconds, struct error *error);
/* RFC 3339, a date, or a duration before now. Without a zone it is UTC. */
MUST_CHECK bool parse_moment(const char *text, uint64_t *milliseconds, struct error *error);

struct short_text {
    char text[40];
};

struct short_text format_size(uint64_t bytes);
/* As RFC 3339 in UTC. */
struct short_text format_moment(uint64_t milliseconds);
struct short_text format_now(void);
uint64_t unix_time_ms(void);
