/* Who is responsible for which hosts, and what their providers have said. */
#pragma once

#include "audit/dates.h"
#include "audit/values.h"

enum {
    STATEMENT_OLD_DAYS = 90
};

struct inventory {
    json_t *platforms; /* each with the fields of docs/fleet.md */
    json_t *by_host;   /* a name in lower case → its platform */
    json_t *patterns;  /* likewise, for names with wildcards */
};

MUST_CHECK bool inventory_read(const char *path, struct inventory *inventory, struct error *error);
void inventory_free(struct inventory *inventory);
#define AUTO_INVENTORY __attribute__((cleanup(inventory_free)))

/* The platform that lists `host`, or NULL. `listed_as` gets the entry that matched. */
const json_t *inventory_find(const struct inventory *inventory, const char *host,
                             const char **listed_as);
/* Appends {id, detail} for a missing entry, owner or statement, and for an old statement. */
void inventory_check(const json_t *platform, bool is_vm, const char *today, json_t *findings);

/* The finding for the host beneath a VM, for which only its provider can speak. `platform` may be
 * NULL. */
json_t *outer_host_finding(const char *cve, const json_t *platform, const char *today);
json_t *provider_questions(void);

/* For the two file formats: a heading's field, or NULL; and CSV as objects keyed by field. */
const char *inventory_field(const char *heading);
json_t *inventory_rows_from_csv(struct buffer *text, struct error *error);
