/* Days, as YYYY-MM-DD, which sorts as text. */
#pragma once

#include <time.h>

#include "base/error.h"

struct date {
    char text[11];
};

struct date date_of(time_t moment);
/* The day of an RFC 3339 time; empty if it is none. */
struct date date_from_timestamp(const char *timestamp);
/* As people and spreadsheets write it. Refuses what could be read in two ways. */
MUST_CHECK bool date_parse(const char *text, struct date *date, struct error *error);
long days_between(const char *earlier, const char *later);
