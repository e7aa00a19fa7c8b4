/* An event as one line for a person. */
#pragma once

#include "base/json.h"

void event_print_line(const json_t *event);
