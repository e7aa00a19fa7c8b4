#include "base/units.h"

#include <strings.h>
#include <time.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LARGEST_AMOUNT 1e18

struct unit {
    const char *spelling;
    uint64_t factor;
};

static const struct unit size_units[] = {
    {"", 1},      {"b", 1},        {"k", KIB},       {"kb", KIB},       {"kib", KIB},
    {"m", MIB},   {"mb", MIB},     {"mib", MIB},     {"g", GIB},        {"gb", GIB},
    {"gib", GIB}, {"t", KIB *GIB}, {"tb", KIB *GIB}, {"tib", KIB *GIB}, {NULL, 0},
};

static const struct unit duration_units[] = {
    {"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}, {NULL, 0},
};

/* Takes one number and its unit from the front of `*text`, and adds their product to `*total`. */
static bool take_amount(const char **text, const struct unit *units, double *total)
{
    const char *at = *text;
    double number = 0, scale = 1;
    if (strspn(at, DIGITS) == 0)
        return false;
    for (; *at >= '0' && *at <= '9'; at++)
        number = number * 10 + (*at - '0');
    if (*at == '.' && strspn(at + 1, DIGITS) > 0) {
        for (at++; *at >= '0' && *at <= '9'; at++) {
            number = number * 10 + (*at - '0');
            scale *= 10;
        }
    }
    size_t length = strcspn(at, DIGITS);
    for (const struct unit *unit = units; unit->spelling; unit++) {
        if (strlen(unit->spelling) == length && strncasecmp(at, unit->spelling, length) == 0) {
            *total += number * (double)unit->factor / scale;
            *text = at + length;
            return *total < LARGEST_AMOUNT;
        }
    }
    return false;
}

bool parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    const char *rest = text;
    double total = 0;
    if (!take_amount(&rest, size_units, &total) || *rest)
        return fail(error, "'%s' is not a size; write it like 512M or 2G", text);
    *bytes = (uint64_t)total;
    return true;
}

bool parse_duration(const char *text, uint64_t *milliseconds, struct error *error)
{
    const char *rest = text;
    double total = 0;
    do {
        if (!take_amount(&rest, duration_units, &total))
            return fail(error, "'%s' is not a duration; write it like 30s, 10m or 2h", text);
    } while (*rest);
    *milliseconds = (uint64_t)total;
    return true;
}

struct short_text format_size(uint64_t bytes)
{
    const char *unit = "BKMGT";
    double amount = (double)bytes;
    for (; amount >= 1024 && unit[1]; unit++)
        amount /= 1024;
    struct short_text out;
    text_format(out.text, sizeof out.text, "%.4g%c", amount, *unit);
    return out;
}

uint64_t unix_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static bool parse_timestamp(const char *text, uint64_t *milliseconds)
{
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    uint64_t fraction = 0;
    if (at && *at && strchr("Tt ", *at) && (at = strptime(at + 1, "%H:%M", &parts)) && *at == ':')
        at = strptime(at, ":%S", &parts);
    if (at && *at == '.')
        for (uint64_t weight = 100; *++at >= '0' && *at <= '9'; weight /= 10)
            fraction += weight * (uint64_t)(*at - '0');
    if (at && *at)
        at = *at == 'z' ? at + 1 : strptime(at, "%z", &zone);
    time_t seconds = timegm(&parts) - zone.tm_gmtoff;
    *milliseconds = (uint64_t)seconds * 1000 + fraction;
    return at && !*at && seconds >= 0;
}

bool parse_moment(const char *text, uint64_t *milliseconds, struct error *error)
{
    uint64_t now = unix_time_ms(), ago;
    if (parse_timestamp(text, milliseconds))
        return true;
    if (!parse_duration(text, &ago, error))
        return fail(error,
                    "'%s' is not a time; write it like 2h, 2026-01-31 or 2026-01-31T09:00:00Z",
                    text);
    *milliseconds = now - MIN(ago, now);
    return true;
}

struct short_text format_moment(uint64_t milliseconds)
{
    const time_t seconds = (time_t)(milliseconds / 1000);
    struct tm parts;
    struct short_text out;
    size_t length = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&seconds, &parts));
    text_format(out.text + length, sizeof out.text - length, ".%03uZ",
                (unsigned)(milliseconds % 1000));
    return out;
}

struct short_text format_now(void)
{
    return format_moment(unix_time_ms());
}
