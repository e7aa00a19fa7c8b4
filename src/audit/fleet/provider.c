/* What the inventory lacks, and what a provider's statement proves. */
#include "audit/fleet/inventory.h"

static json_t *add_finding(json_t *findings, const char *id)
{
    json_t *finding = json_pack("{ss}", "id", id);
    json_array_append_new(findings, finding);
    return finding;
}

void inventory_check(const json_t *platform, bool is_vm, const char *today, json_t *findings)
{
    const char *date = text_at(platform, "statement_date");
    if (!platform) {
        put_text(add_finding(findings, "not-in-inventory"), "detail",
                 "the inventory does not list this host, so it has no owner");
        return;
    }
    if (!*text_at(platform, "owner"))
        put_text(add_finding(findings, "missing-owner"), "detail",
                 "the inventory names no owner for this host");
    if (!*date && (is_vm || *text_at(platform, "provider") || *text_at(platform, "statement")))
        put_text(add_finding(findings, "missing-statement"), "detail",
                 "the inventory holds no dated statement from the provider");
    else if (*date && days_between(date, today) > STATEMENT_OLD_DAYS)
        put_format(add_finding(findings, "old-statement"), "detail",
                   "the provider's statement of %s is more than %d days old", date,
                   STATEMENT_OLD_DAYS);
}

/* NULL if the statement decides. */
static const char *objection_to(const json_t *platform, const char *cve, const char *today)
{
    const char *date = text_at(platform, "statement_date");
    if (!*date)
        return "a current guest proves nothing about its host, and the inventory holds no dated "
               "statement from the provider";
    if (days_between(today, date) > 1)
        return "the provider's statement is dated in the future";
    if (!has_word(value_at(platform, "statement_cves"), cve))
        return "the provider's statement does not name this flaw";
    if (!*text_at(platform, "statement_status"))
        return "the inventory gives the provider's statement no status";
    return NULL;
}

json_t *outer_host_finding(const char *cve, const json_t *platform, const char *today)
{
    const char *objection = objection_to(platform, cve, today);
    const char *status = objection ? "unknown" : text_at(platform, "statement_status");
    json_t *evidence = json_pack("{s[] s[]}", "facts", "notes");
    if (objection) {
        put_text(evidence, "comparison", objection);
    } else {
        put_format(evidence, "advisory", "statement of %s",
                   *text_at(platform, "provider") ? text_at(platform, "provider") : "the provider");
        put_text(evidence, "advisory_date", text_at(platform, "statement_date"));
        put_format(evidence, "comparison", "the provider says %s; that cannot be checked from here",
                   status);
        add_format(value_at(evidence, "facts"), "inventory, %s: %s", text_at(platform, "place"),
                   text_at(platform, "statement"));
    }
    put_text(evidence, "next_step",
             text_equal(status, "unknown") ? "ask the provider, and put the answer in the inventory"
             : text_equal(status, "affected") ? "ask the provider for a date, or move the workload"
                                              : "none for this CVE; keep the statement current");
    return json_pack("{ss ss ss sb so s{ss ss}}", "cve", cve, "scope", "outer-host", "status",
                     status, "reboot_pending", false, "evidence", evidence, "reachable", "guest",
                     "unknown", "local", "unknown");
}

json_t *provider_questions(void)
{
    return json_pack("[sss]", "Is your whole fleet fixed for these CVEs, and since when?",
                     "Are reboots or migrations of our VMs still due?",
                     "Are there exceptions: regions, instance types, dedicated or older hosts?");
}
