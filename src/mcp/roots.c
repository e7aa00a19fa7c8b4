#include "mcp/roots.h"

#include <ctype.h>

/* False unless it is a file: URI of this machine. */
static bool path_of(const char *uri, char path[PATH_MAX])
{
    size_t length = 0;
    if (!text_starts_with(uri, "file:///") && !text_starts_with(uri, "file://localhost/"))
        return false;
    for (const char *at = strchr(uri + strlen("file://"), '/'); *at && length < PATH_MAX - 1;
         at++) {
        bool is_escape = *at == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        path[length++] = (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    path[length] = '\0';
    return true;
}

void roots_choose(const json_t *roots, struct specification *specification)
{
    specification->workspace = NULL;
    for (size_t i = 0; i < json_array_size(roots) && !specification->workspace; i++) {
        char path[PATH_MAX];
        struct workspace trial = {0};
        struct error why;
        if (!path_of(text_at(json_array_get(roots, i), "uri"), path))
            continue;
        if (workspace_open(&trial, path, &why))
            specification->workspace = specification_keep_text(specification, path);
        else
            notify("%s", why.text);
        workspace_free(&trial);
    }
    specification->no_workspace = !specification->workspace;
}
