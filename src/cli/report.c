#include "audit/audit.h"
#include "audit/fleet/fleet.h"
#include "cli/audit_options.h"
#include "cli/commands.h"

struct settings {
    const char *inventory, *html;
    struct date today;
    bool as_json;
};

static const struct option_spec options[] = {
    {"html", 0, "FILE", set_text, offsetof(struct settings, html), "write the page there"},
    {"inventory", 0, "FILE", set_text, offsetof(struct settings, inventory),
     "owners and providers' statements, as CSV or JSON"},
    {"today", 0, "DATE", set_date, offsetof(struct settings, today),
     "reckon the age of audits and statements from DATE"},
    {"json", 0, NULL, set_flag, offsetof(struct settings, as_json),
     "print the summary and what to do as JSON"},
    {0},
};

static void print_json(const json_t *report)
{
    AUTO_JSON json_t *actions = json_deep_copy(value_at(report, "actions"));
    size_t index;
    const json_t *action;
    json_array_foreach (actions, index, action) {
        json_t *hosts = value_at(action, "hosts");
        for (size_t i = 0; i < json_array_size(hosts); i++) {
            size_t at = (size_t)json_integer_value(json_array_get(hosts, i));
            json_array_set(hosts, i,
                           value_at(json_array_get(value_at(report, "hosts"), at), "name"));
        }
    }
    AUTO_JSON json_t *brief =
        json_pack("{si ss sO sO}", "schema", JSON_SCHEMA, "time", text_at(report, "time"),
                  "summary", value_at(report, "summary"), "actions", actions);
    json_print(brief);
}

static bool make_report(const struct settings *settings, char **paths, struct error *error)
{
    AUTO_INVENTORY struct inventory inventory = {0};
    __attribute__((cleanup(fleet_close))) struct fleet fleet;
    fleet_open(&fleet, settings->inventory ? &inventory : NULL, settings->today.text);
    if (settings->inventory && !inventory_read(settings->inventory, &inventory, error))
        return false;
    for (; *paths; paths++)
        if (!fleet_add(&fleet, *paths, error))
            return false;
    if (!json_object_size(fleet.hosts))
        return fail(error, "there are no audits there; only files named *.json are read");
    size_t audited = json_object_size(fleet.hosts);
    if (fleet.audits > audited)
        notify("%zu audits name only %zu hosts, and the newest of each counts; if hosts share a "
               "name, audit them with --host",
               fleet.audits, audited);
    AUTO_JSON json_t *report = fleet_report(&fleet, error);
    if (!report || (settings->html && !report_write_html(report, settings->html, error)))
        return false;
    if (settings->as_json)
        print_json(report);
    else
        print_line("wrote %s: %ld affected, %ld unknown, %ld never audited, %ld with the fixes",
                   settings->html, number_at(report, "summary.affected"),
                   number_at(report, "summary.unknown"), number_at(report, "summary.never-audited"),
                   number_at(report, "summary.fixed"));
    return true;
}

static int report(const struct command *command, char **operands)
{
    struct settings settings = {.today = date_of(time(NULL))};
    struct error error;
    return options_parse(command, operands, &settings, &error) &&
                   (*operands || operands_expect(command, operands, 1, &error)) &&
                   (settings.html || settings.as_json ||
                    fail(&error, "say where the page goes, with --html FILE")) &&
                   make_report(&settings, operands, &error)
               ? 0
               : command_failed(&error, AUDIT_ERROR);
}

const struct command command_report = {
    .name = "report",
    .operands = "AUDIT.json...",
    .summary = "Merge audits, or directories of them, into one HTML page",
    .example = "bulkhead report audits/ --inventory hosts.csv --html fleet.html",
    .options = options,
    .main = report,
};
