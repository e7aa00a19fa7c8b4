/* Option values that `audit`, `advisories` and `report` share. */
#pragma once

#include "cli/options.h"

option_setter add_cve;  /* struct strings; in any case, and several with commas between */
option_setter set_date; /* struct date */
