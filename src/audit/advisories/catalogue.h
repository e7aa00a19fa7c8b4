/* All that is known of each flaw: the shipped data, the imported, and one audit's own. */
#pragma once

#include "audit/advisories/store.h"

enum {
    DATA_OLD_DAYS = 30
};

struct catalogue {
    json_t *shipped;
    struct store stores[2];
    json_t *table; /* see fix_table.h */
};

/* `extra` are files and directories to read on top, and may be NULL. */
MUST_CHECK bool catalogue_open(struct catalogue *catalogue, const struct strings *extra,
                               struct error *error);
void catalogue_close(struct catalogue *catalogue);
#define AUTO_CATALOGUE __attribute__((cleanup(catalogue_close)))

/* The ids of the flaws that an audit covers, or of `all`: the shipped, then the newest. */
MUST_CHECK bool catalogue_list(const struct catalogue *catalogue, bool all, struct strings *ids,
                               struct error *error);
/* Appends the other flaws of the fix table, which an audit covers where it has word of them. */
void catalogue_list_further(const struct catalogue *catalogue, struct strings *ids);
/* Its records as one. For an id that nothing mentions, it has no "sources". */
json_t *catalogue_flaw(const struct catalogue *catalogue, const char *cve, struct error *error);
/* Each origin's name, number of records and date. */
json_t *catalogue_origins(const struct catalogue *catalogue, struct error *error);
