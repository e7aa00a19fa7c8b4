/* A verdict on the running kernel, with its evidence and the next step. */
#include "audit/kernel/verdict.h"

static const struct build *installed_fix(const struct host *host, const json_t *flaw)
{
    const struct build *best = NULL;
    for (size_t i = 0; i < host->installed_count; i++) {
        const struct build *build = &host->installed[i];
        /* Boot loaders start the newest, so an older build that has the fix is of no help. */
        if (build_compare(build, (best ? best : &host->running)->version) > 0 &&
            judge_build(build, flaw).status <= STATUS_FIXED)
            best = build;
    }
    return best;
}

static void put_way_to_know(json_t *evidence, const struct build *build, const json_t *flaw)
{
    AUTO_JSON json_t *fixes = other_fixes(build, flaw);
    AUTO_BUFFER struct buffer list = {0};
    const char *key = "next_step";
    if (json_array_size(fixes) && !*text_at(evidence, "fixed_in"))
        put_format(evidence, key, "move to a stream for which %s names a fix: %s", build->vendor,
                   join_words(fixes, ", ", &list));
    else if (text_matches(build->vendor, "^(upstream|debian|ubuntu|almalinux|rhel)$", NULL))
        put_format(evidence, key, "run `bulkhead advisories update --source %s`", build->vendor);
    else
        put_format(evidence, key,
                   "ask %s, and give its answer to `bulkhead advisories import`; "
                   "`update` has no feed for it",
                   build->vendor);
}

static void put_next_step(json_t *evidence, const struct host *host, const json_t *flaw,
                          const struct verdict *verdict, const struct build *waiting)
{
    const struct build *build = &host->running;
    const char *key = "next_step", *where = host->container ? " on the container's host" : "";
    if (waiting)
        put_format(evidence, key, "reboot into %s (%s), which is installed and has the fix",
                   waiting->uname, waiting->version);
    else if (verdict->status == STATUS_AFFECTED && *verdict->target)
        put_format(evidence, key, "install %s %s or later%s, and reboot", build->package,
                   verdict->target, where);
    else if (verdict->status == STATUS_AFFECTED)
        put_format(evidence, key, "no fix is listed for %s: move%s to a kernel that has one",
                   build->package, where);
    else if (verdict->status != STATUS_UNKNOWN)
        put_format(evidence, key, "none for this CVE; it says nothing about other flaws");
    else if (*build->doubt)
        put_format(evidence, key, "%s",
                   host->container ? "audit the container's host itself"
                                   : "ask whoever built this kernel");
    else
        put_way_to_know(evidence, build, flaw);
}

static void add_upstream_hint(json_t *notes, const struct build *build, const json_t *flaw)
{
    const char *version = *build->version ? build->version : build->uname;
    char number[32];
    text_format(number, sizeof number, "%.*s", (int)strspn(version, "0123456789."), version);
    struct verdict hint = judge_upstream(number, flaw);
    /* In 5.14.0-427 the number is where the distributor began, years ago. */
    if (hint.basis && !text_ends_with(number, ".0"))
        add_format(notes, "upstream %s would be %s, but a distributor's patches can change that",
                   number, status_name(hint.status));
}

/* A higher version can lack the fix, and boot loaders start the highest. */
static bool add_reboot_warning(json_t *notes, const struct host *host, const json_t *flaw)
{
    const struct build *newest = &host->running;
    for (size_t i = 0; i < host->installed_count; i++)
        if (build_compare(&host->installed[i], newest->version) > 0)
            newest = &host->installed[i];
    if (newest == &host->running || judge_build(newest, flaw).status != STATUS_AFFECTED)
        return false;
    add_format(notes, "%s is installed and lacks the fix; a reboot is likely to start it",
               newest->uname);
    return true;
}

static json_t *notes_on(const struct host *host, const json_t *flaw, const struct verdict *verdict)
{
    const struct build *build = &host->running;
    json_t *notes = json_array();
    if (*text_at(verdict->basis, "note"))
        add_word(notes, text_at(verdict->basis, "note"));
    if (verdict->status == STATUS_UNKNOWN)
        add_upstream_hint(notes, build, flaw);
    if (build_is_from(build, "upstream") && !text_equal(build->uname, build->version))
        add_format(notes, "%s is taken for kernel.org's %s; local patches cannot be seen",
                   build->uname, build->version);
    if (verdict->status > STATUS_FIXED && json_array_size(host->live_patches))
        add_word(notes, "live patches are applied, but none is known to cover this flaw");
    json_array_extend(notes, value_at(flaw, "notes"));
    return notes;
}

json_t *kernel_finding(const struct host *host, const json_t *flaw)
{
    struct verdict verdict = judge_build(&host->running, flaw);
    struct verdict patched = judge_live_patches(host, flaw);
    bool live_patched = verdict.status > STATUS_FIXED && patched.status == STATUS_FIXED;
    if (live_patched)
        verdict = patched;
    const struct build *waiting =
        verdict.status == STATUS_AFFECTED ? installed_fix(host, flaw) : NULL;
    json_t *evidence = json_pack("{sO}", "facts", host->facts);
    put_text(evidence, "advisory", text_at(verdict.basis, "advisory"));
    put_text(evidence, "advisory_date", text_at(verdict.basis, "date"));
    json_object_set(evidence, "date_of_reading", value_at(verdict.basis, "date_of_reading"));
    put_text(evidence, "source", text_at(verdict.basis, "source"));
    put_text(evidence, "fixed_in", verdict.target);
    put_text(evidence, "comparison", verdict.comparison);
    put_next_step(evidence, host, flaw, &verdict, waiting);
    if (live_patched)
        put_text(evidence, "next_step", "install a fixed kernel too: a live patch ends at reboot");
    json_object_set_new(evidence, "notes", notes_on(host, flaw, &verdict));
    bool lost = (waiting || verdict.status == STATUS_FIXED) &&
                add_reboot_warning(value_at(evidence, "notes"), host, flaw);
    return json_pack("{ss ss ss sb sb sb so}", "cve", text_at(flaw, "cve"), "scope", "this-kernel",
                     "status", status_name(verdict.status), "reboot_pending", waiting != NULL,
                     "live_patched", live_patched, "lost_at_reboot", lost, "evidence", evidence);
}
