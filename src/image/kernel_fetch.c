/* Downloads the distribution's kernel through apt, which checks its signature and needs no root. */
#include <fcntl.h>

#include "base/process.h"
#include "image/kernel_source.h"

#define META_PACKAGE "linux-image-cloud-amd64"

static const struct tool apt_get = {"apt-get", "apt"}, apt_cache = {"apt-cache", "apt"};

struct apt {
    const char *work;
    struct strings options;
};

static bool run_apt(const struct apt *apt, const struct tool *tool, const char *verb,
                    const char *package, struct buffer *output, struct error *error)
{
    AUTO_STRINGS struct strings arguments = {0};
    for (size_t i = 0; i < apt->options.count; i++)
        strings_add(&arguments, apt->options.items[i]);
    strings_add(&arguments, verb);
    if (package)
        strings_add(&arguments, package);
    return tool_run(tool, (const char *const *)arguments.items, apt->work, output, error);
}

static bool download(const struct apt *apt, char package[PATH_MAX], struct error *error)
{
    AUTO_BUFFER struct buffer dependencies = {0};
    AUTO_STRINGS struct strings files = {0};
    if (!run_apt(apt, &apt_cache, "depends", META_PACKAGE, &dependencies, error))
        return false;
    char *name = strstr(buffer_text(&dependencies), ": linux-image-");
    if (!name)
        return fail(error, "apt knows no " META_PACKAGE);
    name += 2;
    name[strcspn(name, " \n")] = '\0';
    if (!run_apt(apt, &apt_get, "download", name, NULL, error))
        return false;
    if (list_directory(AT_FDCWD, apt->work, &files))
        for (size_t i = 0; i < files.count; i++)
            if (text_ends_with(files.items[i], ".deb"))
                return path_join(package, apt->work, files.items[i], error);
    return fail(error, "apt-get downloaded nothing");
}

/* For a system whose package lists are missing or out of date, and that we may not update. */
static bool use_private_lists(struct apt *apt, struct error *error)
{
    char partial[PATH_MAX];
    strings_add_format(&apt->options, "-oDir::State::Lists=%s/lists", apt->work);
    strings_add_format(&apt->options, "-oDir::Cache=%s/lists", apt->work);
    return path_join(partial, apt->work, "lists/partial", error) &&
           make_directories(partial, 0755, error) &&
           run_apt(apt, &apt_get, "update", NULL, NULL, error);
}

bool kernel_fetch(const char *work, char package[PATH_MAX], struct error *error)
{
    struct apt apt = {.work = work};
    notify("fetching the guest kernel (" META_PACKAGE ", about 25 MB); this happens once");
    bool fetched = download(&apt, package, error) ||
                   (use_private_lists(&apt, error) && download(&apt, package, error));
    strings_free(&apt.options);
    return fetched ||
           fail(error, "cannot fetch a guest kernel: %s; or name one with --kernel", error->text);
}
