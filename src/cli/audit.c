#include "audit/audit.h"

#include <stdio.h>

#include "audit/dates.h"
#include "cli/audit_options.h"
#include "cli/commands.h"

struct settings {
    struct audit_request request;
    struct date today;
    const char *format;
    bool as_json, verbose;
};

static bool set_format(void *field, const char *value, struct error *error)
{
    *(const char **)field = value;
    return text_equal(value, "text") || text_equal(value, "json") ||
           text_equal(value, "prometheus") || fail(error, "it must be text, json or prometheus");
}

#define AT(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
    {"root", 0, "DIR", set_text, AT(request.root), "take every fact from the files under DIR"},
    {"advisories", 0, "FILE|DIR", add_text, AT(request.advisories),
     "read these too, without importing them; may be repeated"},
    {"inventory", 0, "FILE", set_text, AT(request.inventory),
     "owners and providers' statements, as CSV or JSON"},
    {"cve", 0, "ID", add_cve, AT(request.cves), "judge only this flaw; may be repeated"},
    {"all", 0, NULL, set_flag, AT(request.all), "judge every imported flaw, guest path or not"},
    {"host", 0, "NAME", set_text, AT(request.host_name), "the name that the inventory uses"},
    {"today", 0, "DATE", set_date, AT(today), "reckon the age of data and statements from DATE"},
    {"verbose", 'v', NULL, set_flag, AT(verbose), "show every flaw in full"},
    {"json", 0, NULL, set_flag, AT(as_json), "print JSON"},
    {"format", 0, "FORMAT", set_format, AT(format), "text, json or prometheus"},
    {0},
};

static int print(const json_t *result, const struct settings *settings)
{
    const char *format = settings->format ? settings->format : settings->as_json ? "json" : "text";
    const json_t *warnings = value_at(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        notify("%s", text_in(warnings, i));
    if (text_equal(format, "json"))
        json_print(result);
    else if (text_equal(format, "prometheus"))
        audit_print_prometheus(result);
    else
        audit_print(result, settings->verbose || settings->request.cves.count);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return (int)audit_exit_status(result);
    struct error error;
    error_set_errno(&error, "cannot write the output");
    clearerr(stdout); /* or main() would say it again, with the status of a sandbox */
    return command_failed(&error, AUDIT_ERROR);
}

static int audit(const struct command *command, char **operands)
{
    struct settings settings = {.today = date_of(time(NULL))};
    struct error error;
    settings.request.today = settings.today.text;
    bool usable = options_parse(command, operands, &settings, &error) &&
                  operands_expect(command, operands, 0, &error) &&
                  (!settings.as_json || !settings.format || text_equal(settings.format, "json") ||
                   fail(&error, "--json and --format %s disagree; give one", settings.format));
    AUTO_JSON json_t *result = usable ? audit_run(&settings.request, &error) : NULL;
    int status = result ? print(result, &settings) : command_failed(&error, AUDIT_ERROR);
    strings_free(&settings.request.advisories);
    strings_free(&settings.request.cves);
    return status;
}

const struct command command_audit = {
    .name = "audit",
    .operands = "",
    .summary = "Show whether this kernel has the fixes, and whether guests reach the flaws",
    .example = "bulkhead audit --inventory hosts.csv --json",
    .options = options,
    .main = audit,
};
