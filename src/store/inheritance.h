/* What a snapshot takes over from its sandbox, and a clone from its snapshot, besides the disk. */
#pragma once

#include "store/registry.h"

/* The workspace's layer and, `with_base`, what `diff` compares with. */
MUST_CHECK bool inherit_workspace(int from, int to, bool with_base, struct error *error);
MUST_CHECK bool inherit_narrowing(int from, int to, struct error *error);
/* A paused sandbox's memory, which never changes. */
MUST_CHECK bool inherit_saved(int from, int to, struct error *error);
/* Those fields of the record that describe the workspace and the disk. */
json_t *inherited_fields(const json_t *record);
/* Of a directory's files: the room that is freed with it, and the room that others use too. */
json_t *room_taken(int directory);
