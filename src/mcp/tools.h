/* The tools that an agent gets. Each calls one operation, with the operator's options. */
#pragma once

#include "operations/specification.h"

enum {
    TOOL_LIFELINE_FD = 3, /* a pipe that ends with the server, and its sandboxes with it */
    TOOL_CREATION_LOCK_FD = 5,
};

struct tool_setup {
    struct specification *specification; /* each call changes only its own copy, after a fork */
    char family[16]; /* begins the name of each sandbox from this command line */
    char owner[32];  /* the same and more, for this server's */
    bool needs_root; /* the current directory cannot be the workspace, and none is given */
    uint32_t max_sandboxes;
};

json_t *tools_list(void);
/* The result of `tools/call`, or NULL if there is no such tool. It blocks. */
json_t *tools_call(const struct tool_setup *setup, const char *name, const json_t *arguments);
