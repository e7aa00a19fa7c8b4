#include "wire/selection.h"

#include <strings.h>

#include "base/files.h"

bool has_git_component(const char *path)
{
    for (const char *at = path; *at;) {
        size_t length = strcspn(at, "/");
        if (length == 4 && strncasecmp(at, ".git", 4) == 0)
            return true;
        at += length + (at[length] == '/');
    }
    return false;
}

bool is_selected(const struct strings *wanted, const char *path, bool is_directory)
{
    if (has_git_component(path))
        return false;
    for (size_t i = 0; i < wanted->count; i++) {
        const char *one = wanted->items[i];
        if (text_equal(one, ".") || path_within(path, one) ||
            (is_directory && path_within(one, path)))
            return true;
    }
    return false;
}
