#include "audit/kernel/verdict.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "audit/kernel/versions.h"

/* How closely a statement describes a build. A closer one beats a newer one. */
enum fit {
    FIT_NONE,
    FIT_RELEASE,
    FIT_STREAM,
    FIT_EXACT_BUILD
};

static const char *const status_names[] = {"not-affected", "fixed", "unknown", "affected"};

const char *status_name(enum status status)
{
    return status_names[status];
}

bool status_parse(const char *name, enum status *status)
{
    for (*status = STATUS_NOT_AFFECTED; *status <= STATUS_AFFECTED; ++*status)
        if (text_equal(name, status_names[*status]))
            return true;
    *status = STATUS_UNKNOWN;
    return false;
}

struct verdict verdict_of(enum status status, const json_t *basis, const char *format, ...)
{
    struct verdict verdict = {.status = status, .basis = basis};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.comparison, sizeof verdict.comparison, format, arguments);
    va_end(arguments);
    return verdict;
}

static bool has_streams(const struct build *build)
{
    return strstr(build->version, ".el") && !text_equal(build->package, "kernel-uek");
}

/* A stream keeps the first number of the release: every 9.4 kernel is 5.14.0-427. */
static bool same_stream(const char *ours, const char *theirs)
{
    size_t length = strcspn(ours, "-");
    length += strcspn(ours + length, ".");
    theirs = without_epoch(theirs);
    return strncmp(ours, theirs, length) == 0 && !isdigit((unsigned char)theirs[length]);
}

/* The next stream may have branched before a fix came to the main line; the one after cannot. */
static bool inherits(const struct build *build, const json_t *statement)
{
    const char *ours = strchr(build->release, '.');
    const char *theirs = strrchr(text_at(statement, "fixed"), '_');
    return flag_at(statement, "main_line") && ours && theirs &&
           strtol(ours + 1, NULL, 10) - 2 >= strtol(theirs + 1, NULL, 10);
}

static bool is_about(const json_t *statement, const struct build *build)
{
    const char *release = text_at(statement, "release");
    if (!build_is_from(build, text_at(statement, "vendor")) ||
        !text_equal(build->package, text_at(statement, "package")))
        return false;
    if (strstr(build->version, ".el"))
        return strtol(release, NULL, 10) == strtol(build->release, NULL, 10);
    /* A Proxmox kernel does not name its release, but its series has only one line of builds. */
    return text_equal(release, build->release) ||
           (build_is_from(build, "proxmox") && *text_at(statement, "fixed"));
}

static enum fit fit_of(const json_t *statement, const struct build *build)
{
    const char *fixed = text_at(statement, "fixed"), *release = text_at(statement, "release");
    if (!is_about(statement, build) || value_at(statement, "live_patch"))
        return FIT_NONE;
    if (has_word(value_at(statement, "also_fixed"), build->version) ||
        has_word(value_at(statement, "not_fixed"), build->version))
        return FIT_EXACT_BUILD;
    if (has_streams(build) && *fixed && same_stream(build->version, fixed))
        return FIT_STREAM;
    /* Red Hat keeps old streams alive. Its rebuilds have one line for each major release. */
    if (has_streams(build) && *fixed)
        return build_is_from(build, "rhel") && !inherits(build, statement) ? FIT_NONE : FIT_RELEASE;
    if (has_streams(build) && strchr(release, '.'))
        return text_equal(release, build->release) ? FIT_STREAM : FIT_NONE;
    bool series_has_own_package = build_is_from(build, "debian") || build_is_from(build, "ubuntu");
    return !*fixed || series_has_own_package || same_series(build->version, fixed) ? FIT_RELEASE
                                                                                   : FIT_NONE;
}

/* A stream that branched before the fix has a higher number and still lacks it. */
static const char *later_fix_in_stream(const struct build *build, const json_t *flaw)
{
    size_t index;
    const json_t *statement;
    json_array_foreach (value_at(flaw, "statements"), index, statement) {
        const char *fixed = text_at(statement, "fixed");
        if (same_stream(build->version, fixed) && build_compare(build, fixed) < 0)
            return fixed;
    }
    return NULL;
}

static struct verdict apply(const json_t *statement, const struct build *build, const json_t *flaw)
{
    const char *version = build->version, *fixed = text_at(statement, "fixed"), *later;
    const char *introduced = text_at(statement, "introduced");
    enum status said;
    if (has_word(value_at(statement, "not_fixed"), version))
        return verdict_of(STATUS_AFFECTED, statement, "%s is named as a build without the fix",
                          version);
    if (has_word(value_at(statement, "also_fixed"), version))
        return verdict_of(STATUS_FIXED, statement, "%s is named as a build with the fix", version);
    if (*introduced && build_compare(build, introduced) < 0)
        return verdict_of(STATUS_NOT_AFFECTED, statement, "%s < %s, which brought the flaw",
                          version, introduced);
    if (!status_parse(text_at(statement, "status"), &said) || said == STATUS_UNKNOWN)
        return verdict_of(STATUS_UNKNOWN, statement, "%s has not decided about %s", build->vendor,
                          build->package);
    if (said != STATUS_FIXED)
        return verdict_of(said, statement, "%s lists %s as %s", build->vendor, build->package,
                          said == STATUS_AFFECTED ? "affected, with no fix" : "not affected");
    if (build_compare(build, fixed) < 0)
        return verdict_of(STATUS_AFFECTED, statement, "%s < %s, the first fixed", version, fixed);
    if (flag_at(statement, "unconfirmed"))
        return verdict_of(STATUS_UNKNOWN, statement,
                          "%s >= %s, but only a third party says that this has the fix", version,
                          fixed);
    if (has_streams(build) && !same_stream(version, fixed) &&
        (later = later_fix_in_stream(build, flaw)))
        return verdict_of(STATUS_UNKNOWN, statement,
                          "%s is of a later stream than the fix in %s, and another distributor "
                          "fixed that stream only in %s",
                          version, fixed, later);
    return verdict_of(STATUS_FIXED, statement, "%s >= %s, the first fixed", version, fixed);
}

static struct verdict judge_by_distributor(const struct build *build, const json_t *flaw)
{
    struct verdict best =
        verdict_of(STATUS_UNKNOWN, NULL, "the data has no word from %s on %s%s%s", build->vendor,
                   build->package, *build->release ? " in " : "", build->release);
    enum fit best_fit = FIT_NONE;
    size_t index;
    const json_t *statement;
    json_array_foreach (value_at(flaw, "statements"), index, statement) {
        enum fit fit = fit_of(statement, build);
        if (fit == FIT_NONE || fit < best_fit)
            continue;
        struct verdict verdict = apply(statement, build, flaw);
        int newer = strcmp(text_at(statement, "date"), text_at(best.basis, "date"));
        if (fit > best_fit || newer > 0 || (newer == 0 && verdict.status > best.status)) {
            best = verdict;
            best_fit = fit;
        }
    }
    /* A final ~ only makes room for a backport's suffix, as in 6.12.95-1~deb12u1. */
    const char *fixed = text_at(best.basis, "fixed");
    text_format(best.target, sizeof best.target, "%.*s",
                (int)strlen(fixed) - text_ends_with(fixed, "~"), fixed);
    return best;
}

json_t *other_fixes(const struct build *build, const json_t *flaw)
{
    json_t *fixes = json_array();
    size_t index;
    const json_t *statement;
    json_array_foreach (value_at(flaw, "statements"), index, statement)
        if (is_about(statement, build) && *text_at(statement, "fixed"))
            add_word(fixes, text_at(statement, "fixed"));
    return fixes;
}

struct verdict judge_build(const struct build *build, const json_t *flaw)
{
    const json_t *architectures = value_at(flaw, "architectures");
    if (json_array_size(architectures) && *build->architecture &&
        !has_word(architectures, build->architecture))
        return verdict_of(STATUS_NOT_AFFECTED, value_at(flaw, "architectures_from"),
                          "the flaw is in code for %s, and this kernel is for %s",
                          text_in(architectures, 0), build->architecture);
    if (*build->doubt)
        return verdict_of(STATUS_UNKNOWN, NULL, "%s cannot be judged: %s", build->uname,
                          build->doubt);
    return build_is_from(build, "upstream") ? judge_upstream(build->version, flaw)
                                            : judge_by_distributor(build, flaw);
}

static bool is_named_after(const char *module, const char *cve)
{
    char pattern[96];
    struct match id;
    return text_matches(cve, "^CVE-([0-9]+)-([0-9]+)$", &id) &&
           text_format(pattern, sizeof pattern, "[Cc][Vv][Ee][_-]?%s[_-]%s([^0-9]|$)", id.group[1],
                       id.group[2]) &&
           text_matches(module, pattern, NULL);
}

/* The pattern's last group, if it has one, is the patch's number. */
static bool is_listed_patch(const char *module, const json_t *live_patch)
{
    struct match parts;
    if (!live_patch || !text_matches(module, text_at(live_patch, "module"), &parts) ||
        !text_equal(parts.group[0], module))
        return false;
    size_t last = COUNT_OF(parts.group) - 1;
    while (last && !*parts.group[last])
        last--;
    return strtol(parts.group[last], NULL, 10) >= number_at(live_patch, "from");
}

struct verdict judge_live_patches(const struct host *host, const json_t *flaw)
{
    for (size_t i = 0; i < json_array_size(host->live_patches); i++) {
        const char *module = text_in(host->live_patches, i);
        size_t index;
        const json_t *statement;
        json_array_foreach (value_at(flaw, "statements"), index, statement)
            if (is_about(statement, &host->running) &&
                is_listed_patch(module, value_at(statement, "live_patch")))
                return verdict_of(STATUS_FIXED, statement,
                                  "the live patch %s is applied, and listed for this flaw", module);
        if (is_named_after(module, text_at(flaw, "cve")))
            return verdict_of(STATUS_FIXED, NULL,
                              "the live patch %s is applied, and named after this flaw", module);
    }
    return verdict_of(STATUS_UNKNOWN, NULL, "no applied live patch is known to cover this flaw");
}
