/* What to do first. Reach decides the order, since publishers disagree about severity. */
#include "audit/fleet/fleet.h"

static const struct action_kind {
    const char *id, *title;
} kinds[] = {
    {"reboot-exposed", "Reboot: the fix is installed, and guests reach the flaw"},
    {"update-exposed", "Update the kernel: guests reach the flaw"},
    {"reboot", "Reboot: the fix is installed but not running"},
    {"update", "Update the kernel"},
    {"lost-at-reboot", "Update before the next reboot: the newest installed kernel lacks a fix"},
    {"provider-affected", "Press the provider, whose hosts are affected"},
    {"never-audited", "Audit the hosts that have never been audited"},
    {"establish", "Find out whether the kernel has the fix"},
    {"ask-provider", "Ask the provider about the hosts beneath these VMs"},
    {"missing-owner", "Name an owner"},
    {"not-in-inventory", "Add the hosts to the inventory"},
    {"old-statement", "Get a current statement from the provider"},
    {"missing-statement", "Get a dated statement from the provider"},
    {"old-audit", "Audit again"},
    {"old-data", "Update the advisory data"},
    {"credentials", "Take long-lived credentials out of the VMMs' environment"},
    {"vmm-root", "Stop running VMMs as root"},
    {"no-seccomp", "Turn on the VMMs' seccomp filters"},
    {"nested", "Turn off nested virtualisation where it is not needed"},
    {"ksm", "Turn off KSM"},
    {"smt", "Keep different guests off the same core"},
};

static const char *action_for(const json_t *cell)
{
    bool outer = text_equal(text_at(cell, "scope"), "outer-host");
    bool exposed = text_equal(text_at(cell, "guest"), "yes");
    if (text_equal(text_at(cell, "status"), "unknown"))
        return outer ? "ask-provider" : "establish";
    if (!text_equal(text_at(cell, "status"), "affected"))
        return "";
    if (outer)
        return "provider-affected";
    if (flag_at(cell, "reboot_pending"))
        return exposed ? "reboot-exposed" : "reboot";
    return exposed ? "update-exposed" : "update";
}

static void enlist(json_t *by_id, const char *id, size_t host, const char *cve)
{
    json_t *action = json_object_get(by_id, id);
    if (!action)
        return;
    json_t *hosts = value_at(action, "hosts");
    const json_t *last = json_array_get(hosts, json_array_size(hosts) - 1);
    if (!last || (size_t)json_integer_value(last) != host)
        json_array_append_new(hosts, json_integer((json_int_t)host));
    if (*cve)
        json_object_set_new(value_at(action, "cves"), cve, json_true());
}

static const json_t *member(const json_t *report, const char *pool, const json_t *position)
{
    return json_array_get(value_at(report, pool), (size_t)json_integer_value(position));
}

/* One update or reboot serves all of a host's flaws, so it is listed once, at its most urgent. */
static void enlist_for_flaws(json_t *by_id, const json_t *report, size_t host, const json_t *cells)
{
    AUTO_JSON json_t *wanted = json_array();
    size_t at;
    const json_t *each;
    json_array_foreach (cells, at, each)
        add_word(wanted, action_for(member(report, "cells", each)));
    json_array_foreach (cells, at, each) {
        const json_t *cell = member(report, "cells", each);
        char urgent[40];
        text_format(urgent, sizeof urgent, "%s-exposed", action_for(cell));
        if (!has_word(wanted, urgent))
            enlist(by_id, action_for(cell), host, text_at(cell, "cve"));
        if (flag_at(cell, "lost_at_reboot"))
            enlist(by_id, "lost-at-reboot", host, text_at(cell, "cve"));
    }
}

json_t *fleet_actions(const json_t *report)
{
    AUTO_JSON json_t *by_id = json_object();
    json_t *actions = json_array(), *action;
    size_t host, at;
    const char *id, *cve;
    const json_t *row, *each;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        json_object_set_new(by_id, kinds[i].id,
                            json_pack("{ss ss s{} s[]}", "id", kinds[i].id, "title", kinds[i].title,
                                      "cves", "hosts"));
    json_array_foreach (value_at(report, "hosts"), host, row) {
        enlist_for_flaws(by_id, report, host, value_at(row, "cells"));
        json_array_foreach (value_at(row, "remarks"), at, each)
            enlist(by_id, text_at(member(report, "remarks", each), "id"), host, "");
    }
    json_object_foreach (by_id, id, action) {
        json_t *cves = json_array();
        json_object_foreach (value_at(action, "cves"), cve, each)
            add_format(cves, "%s", cve);
        json_object_set_new(action, "cves", cves);
        if (json_array_size(value_at(action, "hosts")))
            json_array_append(actions, action);
    }
    return actions;
}
