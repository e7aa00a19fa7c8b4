/* Turns the publishers' formats into records: what one document says about one flaw. Their shape
 * is that of data/advisories.json. */
#pragma once

#include "audit/advisories/store.h"

enum {
    DOCUMENT_MAX = 512 * MIB,   /* Debian's whole tracker, which is read piece by piece */
    JSON_VALUE_MAX = 128 * MIB, /* any other document */
};

struct import {
    struct store *store;
    json_t *interface_map;
    const char *name; /* of the document being read */
    struct date date; /* its file's, for formats that carry none */
    size_t documents, records, unrecognised;
};

void import_open(struct import *import, struct store *store);
void import_close(struct import *import);
#define AUTO_IMPORT __attribute__((cleanup(import_close)))

/* A file, or a directory of them. */
MUST_CHECK bool import_path(struct import *import, const char *path, struct error *error);
/* JSON of no known format is an error if the user `named` it, and is otherwise counted. */
MUST_CHECK bool import_text(struct import *import, struct buffer *text, bool named,
                            struct error *error);
bool looks_like_archive(const char *path);

/* For the readers of each format. */
bool is_cve_id(const char *text);
bool is_debian_kernel(const char *source_package);
json_t *record_new(const struct import *import, const char *cve, const char *origin,
                   const char *document, const char *timestamp);
/* Empty strings are left out. Returns the statement, which the record owns. */
json_t *record_add_statement(json_t *record, const char *release, const char *package,
                             const char *status, const char *fixed);
void record_add_severity(json_t *record, const char *by, const char *rating, const json_t *score);
MUST_CHECK bool record_keep(struct import *import, const json_t *record, struct error *error);
/* For a document that names no kernel: what an older edition of it said no longer holds. */
MUST_CHECK bool record_take_back(struct import *import, const json_t *record, struct error *error);

typedef bool format_reader(struct import *import, const json_t *document, struct error *error);
format_reader read_cve5, read_osv, read_csaf, read_own;
bool is_debian_tracker(const struct buffer *text);
MUST_CHECK bool read_debian_tracker(struct import *import, const struct buffer *text,
                                    struct error *error);
