/* JSON, through Jansson. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    JSON_SCHEMA = 1
};

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* Follows keys joined by dots. A key that has a dot in it needs json_object_get(). */
json_t *value_at(const json_t *object, const char *keys);
/* What is missing or of another type reads as "", false or 0. */
const char *text_of(const json_t *value);
const char *text_at(const json_t *object, const char *keys);
const char *text_in(const json_t *array, size_t index);
bool flag_at(const json_t *object, const char *keys);
long number_at(const json_t *object, const char *keys);

/* Turns each \u0000 in unparsed JSON into \ufffd. It is valid, but Jansson refuses it. */
void json_replace_nuls(struct buffer *text);

/* Any bytes as a JSON string: those that are not UTF-8 become \xNN. */
json_t *json_text(const char *text);
/* JSON's null for NULL or "". */
json_t *json_text_or_null(const char *text);
/* Appends `value` and a newline, as ASCII so that it is harmless on a terminal. */
void json_serialise(const json_t *value, bool indented, struct buffer *out);
void json_print(const json_t *value);
MUST_CHECK bool json_replace_file(const char *path, const json_t *value, struct error *error);
