/* One call of a tool, for the files that carry it out. Each returns whether it succeeded. */
#pragma once

#include "mcp/tools.h"

struct call {
    const struct tool_setup *setup;
    const json_t *arguments;
    char name[64];       /* of a sandbox or a background command that is being made */
    char file[PATH_MAX]; /* on the host, on its way in */
    struct buffer text;
    const char *image_type; /* if `text` is a picture */
    json_t *structured;
};

/* NULL if it was not given. */
const char *argument(const struct call *call, const char *name);
/* Always false. */
bool say_to_agent(struct call *call, const char *text);
/* An operation prints to its process's standard descriptors, so it gets a process of its own. Adds
 * what it printed to the text, and returns its exit status. */
int run_operation(struct call *call, int (*operation)(const void *call), int input);
/* Well-formed UTF-8 stays as it is, and any other byte becomes U+FFFD. */
json_t *text_json(struct buffer *bytes);

/* sandboxes.c */
bool create_sandbox_tool(struct call *call);
bool remove_sandbox_tool(struct call *call);
/* That the agent may use it, and that it runs if it `must_run`. */
bool take_up_sandbox(struct call *call, bool must_run);
/* commands.c */
bool run_command_tool(struct call *call);
bool start_command_tool(struct call *call);
bool check_command_tool(struct call *call);
/* files.c */
bool read_file_tool(struct call *call);
bool write_file_tool(struct call *call);
bool get_diff_tool(struct call *call);
