/* From what a kernel says of itself to who built it, and from which source package. */
#pragma once

#include "audit/values.h"

/* None is NULL. The last two are empty in a container, where they do not describe the kernel. */
struct build_clues {
    const char *release, *version; /* uname -r and -v */
    const char *banner;            /* /proc/version, which names the builder */
    const char *signature;         /* Ubuntu's /proc/version_signature */
    const char *os_id, *os_version;
};

struct build {
    char uname[128];
    char vendor[32]; /* as advisories name it; "upstream" for a kernel.org source; else "unknown" */
    char release[32];
    char package[96]; /* the source package */
    char version[128];
    char architecture[16];
    char doubt[256]; /* why no advisory can apply, if so */
};

void build_identify(const struct build_clues *clues, struct build *build);
bool build_is_from(const struct build *build, const char *vendor);
/* In the order of that build's package manager. */
int build_compare(const struct build *build, const char *version);
/* x86_64 and arm64 for their other names. */
const char *architecture_name(const char *text);
/* Such as "debian 12 linux 6.1.190-1". */
json_t *build_describe(const struct build *build);
