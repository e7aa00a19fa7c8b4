#include "vmm/template_failures.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/home.h"
#include "base/json.h"

#define SUFFIX ".failed"

static bool note_path(const char *template, char path[PATH_MAX])
{
    return *template && text_format(path, PATH_MAX, "%s" SUFFIX, template);
}

/* A note that is old, or damaged, counts for nothing. */
static long read_note(const char *path, struct error *reason)
{
    struct stat status;
    if (stat(path, &status) < 0 || labs(time(NULL) - status.st_mtime) > TEMPLATE_PAUSE_SECONDS)
        return 0;
    AUTO_JSON json_t *note = json_load_file(path, 0, NULL);
    error_set(reason, "%s", text_at(note, "reason"));
    return MIN(number_at(note, "failures"), (long)TEMPLATE_FAILURES_MAX);
}

void template_failures_add(const char *template, unsigned count, const char *reason)
{
    char path[PATH_MAX];
    struct error ignored;
    if (!note_path(template, path))
        return;
    json_int_t failures = read_note(path, &ignored) + count;
    AUTO_JSON json_t *note = json_pack("{si sI so}", "schema", JSON_SCHEMA, "failures", failures,
                                       "reason", json_text(reason));
    if (json_replace_file(path, note, &ignored) && failures >= TEMPLATE_FAILURES_MAX)
        notify("warning: templates do not work here, so for a day such sandboxes boot: %s", reason);
}

void template_failures_clear(const char *template)
{
    char path[PATH_MAX];
    if (note_path(template, path))
        unlink(path);
}

bool template_is_given_up(const char *template)
{
    char path[PATH_MAX];
    struct error ignored;
    return note_path(template, path) && read_note(path, &ignored) == TEMPLATE_FAILURES_MAX;
}

static void list_notes(struct strings *paths)
{
    AUTO_STRINGS struct strings names = {0};
    char directory[PATH_MAX];
    struct error ignored;
    if (!home_directory(HOME_CACHE, "templates", directory, &ignored) ||
        !list_directory(AT_FDCWD, directory, &names))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], SUFFIX))
            strings_add_format(paths, "%s/%s", directory, names.items[i]);
}

bool templates_given_up(struct error *why)
{
    AUTO_STRINGS struct strings paths = {0};
    list_notes(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if (read_note(paths.items[i], why) == TEMPLATE_FAILURES_MAX)
            return true;
    return false;
}

void templates_try_again(void)
{
    AUTO_STRINGS struct strings paths = {0};
    list_notes(&paths);
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
}
