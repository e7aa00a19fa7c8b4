#include "courier/byte_range.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"

#define UNBOUNDED ((uint64_t)INT64_MAX)

static bool skip(const char **text, const char *prefix)
{
    bool is_there = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    *text += is_there ? strlen(prefix) : 0;
    return is_there;
}

static bool take_number(const char **text, uint64_t *out)
{
    size_t digits = strspn(*text, "0123456789");
    *text += digits;
    return digits && text_to_number(*text - digits, digits, UNBOUNDED, out);
}

static uint64_t less(uint64_t number, uint64_t margin)
{
    return number - MIN(number, margin);
}

bool byte_range_widen(struct byte_range *range, const char *asked, size_t margin,
                      struct range_text *out)
{
    struct byte_range read = {.is_widened = true, .last = UNBOUNDED, .margin = margin};
    if (!skip(&asked, "bytes="))
        return false;
    read.from_end = *asked == '-';
    if (!(read.from_end || take_number(&asked, &read.first)) || !skip(&asked, "-") ||
        ((*asked || read.from_end) && !take_number(&asked, &read.last)) || *asked ||
        read.last < read.first)
        return false;
    uint64_t first = less(read.first, margin), last = MIN(read.last + margin, UNBOUNDED);
    if (read.from_end)
        text_format(out->text, sizeof out->text, "bytes=-%" PRIu64, last);
    else if (last == UNBOUNDED)
        text_format(out->text, sizeof out->text, "bytes=%" PRIu64 "-", first);
    else
        text_format(out->text, sizeof out->text, "bytes=%" PRIu64 "-%" PRIu64, first, last);
    *range = read;
    return true;
}

enum narrowing byte_range_narrow(struct byte_range *range, const char *given, uint64_t *length,
                                 struct range_text *out)
{
    uint64_t start, end, total = UNBOUNDED;
    if (!given || !skip(&given, "bytes ") || !take_number(&given, &start) || !skip(&given, "-") ||
        !take_number(&given, &end) || !skip(&given, "/"))
        return NOT_AS_ASKED;
    const char *total_text = given;
    if (!(skip(&given, "*") || take_number(&given, &total)) || *given || end < start ||
        end >= total)
        return NOT_AS_ASKED;
    uint64_t first = range->from_end ? less(total, range->last) : range->first;
    if (first >= total) {
        text_format(out->text, sizeof out->text, "bytes */%.20s", total_text);
        return BEYOND_THE_END;
    }
    /* A server may give less than it was asked for, and then the margin is part of that. */
    uint64_t stop = end + 1 == total ? total : less(end + 1, range->margin);
    stop = range->from_end ? stop : MIN(stop, range->last + 1);
    if (start > less(first, range->margin) || stop <= first)
        return NOT_AS_ASKED;
    *length = end + 1 - start;
    range->skip = first - start;
    range->keep = stop - first;
    text_format(out->text, sizeof out->text, "bytes %" PRIu64 "-%" PRIu64 "/%.20s", first, stop - 1,
                total_text);
    return NARROWED;
}
