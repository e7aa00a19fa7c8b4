#include <stdio.h>

#include "base/json.h"
#include "cli/commands.h"
#include "image/kernel.h"

struct settings {
    struct kernel_origin origin;
    bool as_json;
};

#define AT(field) offsetof(struct settings, field)

/* Each command takes a tail of this. */
static const struct option_spec options[] = {
    {"from", 0, "DIR", set_text, AT(origin.saved),
     "what `kernel download` saved; needs no network"},
    {"mirror", 0, "URL", set_text, AT(origin.mirror),
     "of Debian's archive; default: " MIRROR_VARIABLE ", or deb.debian.org"},
    {"security-mirror", 0, "URL", set_text, AT(origin.security_mirror),
     "default: " SECURITY_MIRROR_VARIABLE ", or the mirror's URL and -security"},
    {"suite", 0, "NAME", set_text, AT(origin.suite), "such as trixie-backports; default: trixie"},
    {"json", 0, NULL, set_flag, AT(as_json), "print JSON"},
    {0},
};

/* Takes `more`, the JSON fields of the command's own. */
static int report(const char *verb, json_t *more, bool as_json)
{
    AUTO_JSON json_t *fields = more;
    struct kernel kernel;
    if (!kernel_at_hand(&kernel)) {
        say("there is no guest kernel yet; the first run or `bulkhead kernel update` fetches it");
        return EXIT_OWN_FAILURE;
    }
    json_object_update_new(fields,
                           json_pack("{si so so so}", "schema", JSON_SCHEMA, "version",
                                     json_text(kernel.version), "image", json_text(kernel.image),
                                     "module_disk", json_text_or_null(kernel.module_disk)));
    if (as_json)
        json_print(fields);
    else
        printf("%s%s\n", verb, kernel.version);
    return 0;
}

static int update(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    bool has_changed;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 0, &error) ||
        !kernel_update(&settings.origin, &has_changed, &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    return report(has_changed ? "sandboxes now start with " : "up to date: ",
                  json_pack("{sb}", "changed", has_changed), settings.as_json);
}

static int download(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 1, &error) ||
        !kernel_download(&settings.origin, operands[0], &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *saved =
        json_pack("{si so}", "schema", JSON_SCHEMA, "directory", json_text(operands[0]));
    if (settings.as_json)
        json_print(saved);
    else
        notify("saved; copy %s to the other machine, for `bulkhead kernel update --from`",
               operands[0]);
    return 0;
}

static int show(const struct command *command, char **operands)
{
    struct settings settings = {0};
    struct error error;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 0, &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    return report("", json_object(), settings.as_json);
}

const struct command command_kernel_update = {
    .name = "kernel update",
    .operands = "",
    .summary = "Fetch Debian's newest cloud kernel for guests, and check its signature",
    .example = "bulkhead kernel update --mirror https://mirror.example.org/debian",
    .options = options,
    .main = update,
};

const struct command command_kernel_download = {
    .name = "kernel download",
    .operands = "DIR",
    .summary = "Save that kernel, for `kernel update --from` on a machine with no network",
    .example = "bulkhead kernel download guest-kernel",
    .options = options + 1,
    .main = download,
};

const struct command command_kernel_show = {
    .name = "kernel show",
    .operands = "",
    .summary = "Say which kernel guests get",
    .example = "bulkhead kernel show --json",
    .options = options + 4,
    .main = show,
};
