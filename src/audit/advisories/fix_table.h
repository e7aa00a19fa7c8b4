/* data/debian_fixes.json: many flaws of which only one distributor's fixed versions are known. */
#pragma once

#include "audit/values.h"

/* The table as ordinary records, by CVE id. */
json_t *fix_table_records(void);
