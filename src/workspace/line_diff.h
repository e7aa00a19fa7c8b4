/* The hunks of a unified diff. Control characters in the text are written as \xNN. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

void line_diff_print(FILE *out, const struct buffer *before, const struct buffer *after);
