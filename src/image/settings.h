/* An image's User, Env and command. On their way in they are strings in a row, User first, each
 * with its NUL; in the store they are a record's `user`, `env`, `entrypoint`, `cmd` and `workdir`.
 */
#pragma once

#include "image/store.h"

/* Checks them, since they come from a jail. */
MUST_CHECK bool settings_to_record(const struct buffer *settings, json_t *record,
                                   struct error *error);
/* A record may have none. False if it is damaged. */
MUST_CHECK bool settings_from_record(const json_t *record, struct image *image);
void settings_of_image(const struct image *image, struct buffer *settings);
