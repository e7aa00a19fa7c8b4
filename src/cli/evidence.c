/* `evidence export` and `evidence verify`. */
#include <signal.h>

#include "audit/values.h"
#include "base/units.h"
#include "cli/recovery_commands.h"
#include "recovery/evidence/export.h"
#include "recovery/evidence/verify.h"

enum {
    EXIT_NOT_INTACT = 1,
    EXIT_UNUSABLE = 2
};

struct settings {
    struct export_request request;
    const char *head;
    bool all, as_json;
};

static bool check_export(const struct settings *settings, struct error *error)
{
    const struct export_request *request = &settings->request;
    if (!request->path)
        return fail(error, "say where the bundle goes, with -o FILE");
    if (request->since_ms && !settings->all)
        return fail(error, "--since goes with --all");
    return !settings->as_json || !text_equal(request->path, "-") ||
           fail(error, "--json and -o - both want standard output; give one");
}

static void print_export(const json_t *result)
{
    AUTO_JSON json_t *names = json_array();
    AUTO_BUFFER struct buffer joined = {0};
    const json_t *each;
    size_t index;
    bool is_piped = text_equal(text_at(result, "path"), "-");
    void (*tell)(const char *, ...) PRINTF_LIKE(1) = is_piped ? say : print_line;
    long count = number_at(result, "sandboxes");
    json_array_foreach (value_at(result, "rotate"), index, each)
        if (!text_equal(text_at(each, "why"), "unused"))
            json_array_append(names, value_at(each, "name"));
    tell("wrote %s: %ld sandbox%s, %s; begin with evidence/report.txt",
         is_piped ? "the bundle" : text_at(result, "path"), count, count == 1 ? "" : "es",
         format_size((uint64_t)number_at(result, "size")).text);
    if (json_array_size(names))
        tell("rotate: %s", join_words(names, ", ", &joined));
    tell("head, to keep elsewhere: %s", text_at(result, "head"));
}

static int export_bundle(const struct command *command, char **operands)
{
    struct settings settings = {.request.names = operands};
    struct error error;
    AUTO_JSON json_t *result = NULL;
    signal(SIGPIPE, SIG_IGN);
    if (!options_parse(command, operands, &settings, &error) ||
        !names_or_all(command, operands, settings.all, &error) ||
        !check_export(&settings, &error) || !(result = evidence_export(&settings.request, &error)))
        return command_failed(&error, EXIT_OWN_FAILURE);
    for (size_t i = 0; i < json_array_size(value_at(result, "gaps")); i++)
        notify("%s", text_in(value_at(result, "gaps"), i));
    if (settings.as_json)
        json_print(result);
    else
        print_export(result);
    return 0;
}

static bool set_head(void *field, const char *value, struct error *error)
{
    struct match match;
    static char head[sizeof match.group[0]];
    *(const char **)field = head;
    return (text_matches(value, "^[[:space:]]*([0-9a-fA-F]{64})[[:space:]]*$", &match) &&
            SET_TEXT(head, match.group[1])) ||
           fail(error, "a head is the 64 hexadecimal digits that `evidence export` printed");
}

static void print_verdict(const json_t *result, const char *path, bool had_head)
{
    const json_t *problems = value_at(result, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        print_line("%s", text_in(problems, i));
    if (!flag_at(result, "intact")) {
        print_line("%s is NOT intact", path);
        return;
    }
    print_line("%s is intact: %ld files and %ld event records, from %s at %s", path,
               number_at(result, "files"), number_at(result, "records"), text_at(result, "host"),
               text_at(result, "time"));
    print_line("head: %s", text_at(result, "head"));
    if (!had_head)
        notify("without --head this shows only that the bundle agrees with itself");
}

static int verify(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    AUTO_JSON json_t *result = NULL;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 1, &error) ||
        !(result = evidence_verify(*operands, settings.head, &error)))
        return command_failed(&error, EXIT_UNUSABLE);
    if (settings.as_json)
        json_print(result);
    else
        print_verdict(result, *operands, settings.head != NULL);
    return flag_at(result, "intact") ? 0 : EXIT_NOT_INTACT;
}

#define AT(member) offsetof(struct settings, member)

const struct command command_evidence_export = {
    .name = "evidence export",
    .operands = "NAME... | --all",
    .summary = "Save a sandbox's events, files and disk as one tar, with a report",
    .example = "bulkhead evidence export work --memory -o work.tar",
    .options =
        (const struct option_spec[]){
            {"output", 'o', "FILE", set_text, AT(request.path), "a new file, or - for a pipe"},
            {"all", 0, NULL, set_flag, AT(all), "every sandbox, and the events of earlier ones"},
            {"since", 0, "DURATION", set_duration, AT(request.since_ms),
             "of those earlier ones, only the recent"},
            {"memory", 0, NULL, set_flag, AT(request.memory), "the guest's memory too"},
            {"json", 0, NULL, set_flag, AT(as_json), "print JSON"},
            {0}},
    .main = export_bundle,
};

const struct command command_evidence_verify = {
    .name = "evidence verify",
    .operands = "FILE",
    .summary = "Check that nothing in a bundle was changed, removed or added",
    .example = "bulkhead evidence verify work.tar --head \"$head\"",
    .options = (const struct option_spec[]){{"head", 0, "HASH", set_head, AT(head),
                                             "the one that was printed at the export"},
                                            {"json", 0, NULL, set_flag, AT(as_json), "print JSON"},
                                            {0}},
    .main = verify,
};
