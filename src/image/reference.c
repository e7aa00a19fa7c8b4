#include "image/reference.h"

#include "base/files.h"

bool reference_names_registry(const char *reference)
{
    size_t host = strcspn(reference, "/");
    return reference[host] == '/' && reference[0] != '.' &&
           (strcspn(reference, ".:") < host || text_starts_with(reference, "localhost/"));
}

bool reference_is_explicit(const char *reference)
{
    return reference_names_registry(reference) ||
           (!strchr(reference, '/') && strchr(reference, ':'));
}

struct reference reference_in_full(const char *reference)
{
    struct reference full;
    if (text_starts_with(reference, "index.docker.io/"))
        reference += strlen("index.");
    bool on_hub = !reference_names_registry(reference) || text_starts_with(reference, "docker.io/");
    if (text_starts_with(reference, "docker.io/"))
        reference += strlen("docker.io/");
    const char *digest = strchrnul(reference, '@'), *tag = strchr(path_last(reference), ':');
    const char *end = *digest && tag && tag < digest ? tag : digest;
    text_format(full.text, sizeof full.text, "%s%s%.*s%s", on_hub ? "docker.io/" : "",
                strchr(reference, '/') ? "" : "library/", (int)(end - reference), reference,
                *digest || tag ? digest : ":latest");
    return full;
}
