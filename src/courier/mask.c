#include "courier/mask.h"

#include <string.h>

#define FOR_EACH_SECRET(mask, secret)     \
    for (uint64_t left = (mask)->secrets; \
         left && ((secret) = &(mask)->vault->secrets[__builtin_ctzll(left)]); left &= left - 1)

size_t mask_reach(const struct mask *mask)
{
    const struct held_secret *secret;
    size_t reach = 0;
    FOR_EACH_SECRET (mask, secret)
        reach = MAX(reach, secret->reach);
    return reach;
}

static void cover_needle(const struct needle *needle, const uint8_t *raw, uint8_t *shown,
                         size_t length)
{
    for (const uint8_t *found = raw;
         (found = memmem(found, length - (size_t)(found - raw), needle->text, needle->length));
         found++) {
        size_t start = (size_t)(found - raw), end = start + needle->length;
        start -= needle->before && start > 0 && is_token_character(raw[start - 1]);
        end += needle->after && end < length && is_token_character(raw[end]);
        memset(shown + start, '*', end - start);
    }
}

/* Searching the untouched text finds echoes that overlap. */
static void cover_all_needles(const struct mask *mask, const uint8_t *raw, uint8_t *shown,
                              size_t length)
{
    const struct held_secret *secret;
    FOR_EACH_SECRET (mask, secret)
        for (size_t i = 0; i < COUNT_OF(secret->needles) && secret->needles[i].text; i++)
            cover_needle(&secret->needles[i], raw, shown, length);
}

/* The fewest token characters in a row that could be an echo; 0 if an echo may have others. */
static size_t shortest_run(const struct mask *mask)
{
    const struct held_secret *secret;
    size_t shortest = SIZE_MAX;
    FOR_EACH_SECRET (mask, secret)
        for (size_t i = 0; i < COUNT_OF(secret->needles) && secret->needles[i].text; i++)
            shortest = MIN(shortest, secret->is_irregular ? 0 : secret->needles[i].length);
    return shortest;
}

/* Most bodies have few runs so long, and looking at one byte in `stride` misses none of them. */
static void cover(const struct mask *mask, const uint8_t *raw, uint8_t *shown, size_t length)
{
    size_t stride = shortest_run(mask);
    if (stride == 0 || stride > length) {
        cover_all_needles(mask, raw, shown, length);
        return;
    }
    for (size_t at = stride - 1; at < length; at += stride) {
        size_t start = at;
        if (!is_token_character(raw[at]))
            continue;
        while (start > 0 && is_token_character(raw[start - 1]))
            start--;
        while (at < length && is_token_character(raw[at]))
            at++;
        if (at - start >= stride)
            cover_all_needles(mask, raw + start, shown + start, at - start);
    }
}

void mask_whole(const struct mask *mask, uint8_t *bytes, size_t length)
{
    AUTO_BUFFER struct buffer raw = {0};
    buffer_append(&raw, bytes, length);
    if (length)
        cover(mask, buffer_bytes(&raw), bytes, length);
}

static size_t token_run_at_end(const struct mask *mask)
{
    const struct held_secret *secret;
    const uint8_t *end = buffer_bytes(&mask->raw) + mask->raw.length;
    size_t run = 0, longest = MIN(mask_reach(mask), mask->raw.length);
    bool any_text = false;
    FOR_EACH_SECRET (mask, secret)
        any_text |= secret->is_irregular;
    for (; run < longest; run++) {
        uint8_t c = *(end - run - 1);
        if (any_text ? c < ' ' : !is_token_character(c))
            break;
    }
    return run;
}

static void release_up_to(struct mask *mask, size_t end, struct buffer *out)
{
    if (end <= mask->released)
        return;
    buffer_append(out, buffer_bytes(&mask->shown) + mask->released, end - mask->released);
    mask->released = end;
}

void mask_feed(struct mask *mask, const uint8_t *bytes, size_t length, struct buffer *out)
{
    if (length == 0)
        return;
    buffer_append(&mask->raw, bytes, length);
    buffer_append(&mask->shown, bytes, length);
    cover(mask, buffer_bytes(&mask->raw), buffer_bytes(&mask->shown), mask->raw.length);
    size_t settled = mask->raw.length - token_run_at_end(mask);
    if (mask->has_suspect &&
        buffer_bytes(&mask->shown)[mask->suspect] != buffer_bytes(&mask->raw)[mask->suspect]) {
        mask->vault->near_misses--;
        mask->has_suspect = false;
    }
    mask->has_suspect &= mask->suspect >= settled;
    mask->suspect -= MIN(settled, mask->suspect);
    release_up_to(mask, settled, out);
    mask->released -= settled;
    buffer_consume(&mask->raw, settled);
    buffer_consume(&mask->shown, settled);
}

/* Where the text ends in the first part of a needle; its length if it does not. */
static size_t find_beginning(const struct needle *needle, const struct buffer *raw)
{
    size_t longest = MIN(needle->length - !needle->after, raw->length);
    for (size_t length = longest; length >= MASK_PREFIX_MIN; length--)
        if (memcmp(buffer_bytes(raw) + raw->length - length, needle->text, length) == 0)
            return raw->length - length;
    return raw->length;
}

void mask_pause(struct mask *mask, struct buffer *out)
{
    const struct held_secret *secret;
    size_t beginning = mask->raw.length;
    if (!mask_held(mask) || mask->vault->near_misses >= NEAR_MISSES_MAX)
        return;
    FOR_EACH_SECRET (mask, secret)
        for (size_t i = 0; i < COUNT_OF(secret->needles) && secret->needles[i].text; i++) {
            size_t found = find_beginning(&secret->needles[i], &mask->raw);
            beginning = MIN(beginning, found);
        }
    bool is_suspect = beginning < mask->raw.length;
    mask->vault->near_misses += is_suspect && !(mask->has_suspect && mask->suspect == beginning);
    mask->has_suspect = is_suspect;
    mask->suspect = beginning;
    release_up_to(mask, beginning, out);
}

void mask_finish(struct mask *mask, struct buffer *out)
{
    release_up_to(mask, mask->raw.length, out);
    mask_free(mask);
}

void mask_free(struct mask *mask)
{
    buffer_free(&mask->raw);
    buffer_free(&mask->shown);
    *mask = (struct mask){.vault = mask->vault, .secrets = mask->secrets};
}
