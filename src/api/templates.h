/* What a sandbox can start from: the base image, another that the operator permits, or a snapshot,
 * which a client has taken or built. */
#pragma once

#include "api/lifecycle.h"

/* Sets `*template` to the newest of that name that is ready, or to NULL. */
MUST_CHECK bool template_named(const struct server *server, const char *name, json_t **template,
                               struct error *error);
bool template_is_base(const struct server *server, const char *name);

/* For sandbox_create(); or NULL. */
json_t *template_origin(const struct server *server, const char *name, struct error *error);
json_t *template_origin_of(const json_t *template);
/* The same, but only an image will do. */
json_t *template_image_origin(const struct server *server, const char *name, struct error *error);

/* An entry that is in the ledger, and locked. `name` may be "", and `tags` NULL. */
json_t *template_new(const char *name, const json_t *tags, struct error *error);
/* Once its snapshot is there. Whatever had its first name is removed. */
MUST_CHECK bool template_publish(json_t *template, struct error *error);
MUST_CHECK bool template_remove(const char *id, struct error *error);

/* builder.c: carries out the steps, and notes the result in the entry. Its log is ID.log, with a
 * JSON object on each line, and each upload ID.HASH. */
void builder_run(const struct server *server, json_t *template, const json_t *plan);
/* Of a file in data/guest/, without its extension. */
const char *guest_program(const char *name);
