/* JSON, through Jansson. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    JSON_SCHEMA = 1
};

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* Any bytes as a JSON string: those that are not UTF-8 become \xNN. */
json_t *json_text(const char *text);
/* JSON's null for NULL or "". */
json_t *json_text_or_null(const char *text);
/* Appends `value` and a newline, as ASCII so that it is harmless on a terminal. */
void json_serialise(const json_t *value, bool indented, struct buffer *out);
void json_print(const json_t *value);
MUST_CHECK bool json_replace_file(const char *path, const json_t *value, struct error *error);
