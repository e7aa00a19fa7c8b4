/* A Model Context Protocol server on standard input and output: JSON-RPC, one message a line. */
#pragma once

#include "mcp/tools.h"

/* Until the end of the input. `instructions` are for the agent. */
MUST_CHECK bool mcp_serve(const struct tool_setup *setup, const char *instructions,
                          struct error *error);
