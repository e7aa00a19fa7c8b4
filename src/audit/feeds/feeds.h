/* bulkhead-advisories: the part of `advisories` that needs libcurl and libarchive, which are slow
 * to load and so are kept out of `bulkhead`. */
#pragma once

#include "audit/advisories/import.h"

/* The advisories in an archive whose names hold `within`. Nothing is written to disk. */
MUST_CHECK bool import_archive(struct import *import, const char *path, const char *within,
                               struct error *error);

/* Each of `sources` is NAME or NAME=URL. Adds an object for each to `results`. A source that fails
 * keeps its old records, and gets an "error" there. */
MUST_CHECK bool update(struct store *store, char **sources, json_t *results, struct error *error);
