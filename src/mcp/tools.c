#include "mcp/tools.h"

#include <openssl/evp.h>

#include "mcp/call.h"

static const struct parameter {
    const char *name, *type, *description;
} sandbox = {"sandbox", "string", "The name that create_sandbox gave"},
  path = {"path", "string", "Absolute, or relative to /workspace"},
  command = {"command", "string", "A command line for /bin/sh, which starts in /workspace"},
  content = {"content", "string", "The whole new text"},
  timeout = {"timeout_seconds", "number", "600 unless given"},
  offset = {"offset", "number", "In bytes; 0 unless given"},
  length = {"length", "number", "In bytes; at most 1048576"},
  id = {"id", "string", "What start_command gave"},
  patience = {"wait_seconds", "number", "How long to wait for its end; 0 unless given, at most 50"},
  stop = {"stop", "boolean", "Send it SIGTERM first"};

/* Parameters that are strings are required. */
static const struct tool_spec {
    const char *name;
    bool (*call)(struct call *call);
    bool only_reads, works_at_rest;
    const struct parameter *parameters[5];
    const char *description;
} tools[] = {
    {"create_sandbox", create_sandbox_tool,
     .description = "Start a fresh virtual machine with a private copy of the project in "
                    "/workspace, and return "
                    "its name. The name and the files last when this server is started again."},
    {"run_command", run_command_tool, .parameters = {&sandbox, &command, &timeout},
     .description =
         "Run a command and return its output and exit status. Files persist between commands. For "
         "what may take over a minute, and for servers, use start_command."},
    {"start_command", start_command_tool, .parameters = {&sandbox, &command},
     .description = "Start a command in the background, and return its id for check_command."},
    {"check_command", check_command_tool, .parameters = {&sandbox, &id, &patience, &stop},
     .description = "Return what a background command has printed since the last check, and its "
                    "exit status if "
                    "it has ended."},
    {"read_file", read_file_tool, .only_reads = true,
     .parameters = {&sandbox, &path, &offset, &length},
     .description = "Read up to 1 MiB of a text file, or a PNG or JPEG. Links are followed."},
    {"write_file", write_file_tool, .parameters = {&sandbox, &path, &content},
     .description = "Create or replace a file, with its directories."},
    {"get_diff", get_diff_tool, .only_reads = true, .works_at_rest = true, .parameters = {&sandbox},
     .description = "Show what has changed in /workspace. Only the operator can apply that to the "
                    "real project."},
    {"remove_sandbox", remove_sandbox_tool, .works_at_rest = true, .parameters = {&sandbox},
     .description =
         "End a sandbox and discard its files. Keep one whose changes the operator should get."},
};

json_t *tools_list(void)
{
    json_t *list = json_array();
    for (const struct tool_spec *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        json_t *properties = json_object(), *required = json_array();
        for (const struct parameter *const *each = tool->parameters; *each; each++) {
            json_object_set_new(
                properties, (*each)->name,
                json_pack("{ss ss}", "type", (*each)->type, "description", (*each)->description));
            if (text_equal((*each)->type, "string"))
                json_array_append_new(required, json_string((*each)->name));
        }
        json_array_append_new(list, json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name,
                                              "description", tool->description, "inputSchema",
                                              "type", "object", "properties", properties,
                                              "required", required, "additionalProperties", false,
                                              "annotations", "readOnlyHint", tool->only_reads));
    }
    return list;
}

static bool fits(const json_t *value, const char *type)
{
    if (text_equal(type, "string"))
        return json_is_string(value);
    return !value || (text_equal(type, "number") ? json_is_number(value) : json_is_boolean(value));
}

static bool check_arguments(struct call *call, const struct tool_spec *tool)
{
    struct error error;
    size_t known = 0;
    for (const struct parameter *const *each = tool->parameters; *each; each++) {
        const json_t *value = json_object_get(call->arguments, (*each)->name);
        known += value != NULL;
        error_set(&error, "The argument `%s` must be a %s.", (*each)->name, (*each)->type);
        if (!fits(value, (*each)->type))
            return say_to_agent(call, error.text);
    }
    if (known != json_object_size(call->arguments))
        return say_to_agent(call, "There is an argument that this tool does not take. The image "
                                  "and the network's rules are the operator's to set.");
    return !tool->parameters[0] || take_up_sandbox(call, !tool->works_at_rest);
}

static json_t *content_of(struct call *call)
{
    if (!call->image_type)
        return json_pack("{ss so}", "type", "text", "text", text_json(&call->text));
    AUTO_FREE uint8_t *digits = allocate(call->text.length / 3 * 4 + 5, 1);
    EVP_EncodeBlock(digits, buffer_bytes(&call->text), (int)call->text.length);
    return json_pack("{ss ss ss}", "type", "image", "mimeType", call->image_type, "data", digits);
}

json_t *tools_call(const struct tool_setup *setup, const char *name, const json_t *arguments)
{
    const struct tool_spec *tool = tools;
    while (tool < tools + COUNT_OF(tools) && !text_equal(tool->name, name))
        tool++;
    if (tool == tools + COUNT_OF(tools))
        return NULL;
    struct call call = {.setup = setup, .arguments = arguments};
    bool succeeded = check_arguments(&call, tool) && tool->call(&call);
    json_t *result = json_pack("{s[o] sb so*}", "content", content_of(&call), "isError", !succeeded,
                               "structuredContent", call.structured);
    buffer_free(&call.text);
    return result;
}
