#include <limits.h>

#include "audit/kernel/verdict.h"
#include "audit/kernel/versions.h"

static bool is_at_least(const struct release_number *number, const char *bound)
{
    struct release_number other;
    return release_number_parse(bound, &other) && release_number_compare(number, &other) >= 0;
}

static bool is_above(const struct release_number *number, const char *bound)
{
    struct release_number other;
    return release_number_parse(bound, &other) && release_number_compare(number, &other) > 0;
}

static const char *fix_in_series(const char *version, const json_t *upstream)
{
    const json_t *fixes = value_at(upstream, "fixed"), *ranges = value_at(upstream, "affected");
    for (size_t i = 0; i < json_array_size(fixes); i++)
        if (same_series(version, text_in(fixes, i)))
            return text_in(fixes, i);
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);
        if (same_series(version, text_at(range, "from")) &&
            same_series(version, text_at(range, "below")))
            return text_at(range, "below");
    }
    return "";
}

static struct verdict judge_number(const char *version, const struct release_number *number,
                                   const json_t *upstream, const char *fix)
{
    /* A flaw that came with 5.12 is in its release candidates too. */
    struct release_number released = *number;
    released.candidate = LONG_MAX;
    size_t index;
    const json_t *range;
    json_array_foreach (value_at(upstream, "affected"), index, range)
        if (is_at_least(&released, text_at(range, "from")) &&
            !is_at_least(number, text_at(range, "below")) &&
            !is_above(number, text_at(range, "through")))
            return verdict_of(STATUS_AFFECTED, upstream, "%s is in the affected range from %s",
                              version, text_at(range, "from"));
    const char *mainline = text_at(upstream, "mainline");
    const char *introduced = text_at(upstream, "introduced");
    if (is_at_least(number, fix) || is_at_least(number, mainline))
        return verdict_of(STATUS_FIXED, upstream, "%s >= %s, the first fixed", version,
                          is_at_least(number, fix) ? fix : mainline);
    if (*fix && !flag_at(upstream, "only_listed") && is_at_least(&released, introduced))
        return verdict_of(STATUS_AFFECTED, upstream, "%s < %s, the first fixed", version, fix);
    if (flag_at(upstream, "only_listed"))
        return verdict_of(STATUS_NOT_AFFECTED, upstream, "%s is in no affected range", version);
    if (*introduced && !is_at_least(&released, introduced))
        return verdict_of(STATUS_NOT_AFFECTED, upstream, "%s < %s, which brought the flaw", version,
                          introduced);
    return verdict_of(STATUS_AFFECTED, upstream, "%s is below every fix for its series", version);
}

struct verdict judge_upstream(const char *version, const json_t *flaw)
{
    const json_t *upstream = value_at(flaw, "upstream");
    struct release_number number;
    if (!upstream || !release_number_parse(version, &number))
        return verdict_of(STATUS_UNKNOWN, NULL, "the data has no upstream versions for this flaw");
    const char *fix = fix_in_series(version, upstream);
    struct verdict verdict = judge_number(version, &number, upstream, fix);
    SET_TEXT(verdict.target, *fix ? fix : text_at(upstream, "mainline"));
    return verdict;
}
