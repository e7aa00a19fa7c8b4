/* Of many first starts, one makes the template while the others wait for it. */
#pragma once

#include "base/base.h"

/* False while another has it. Otherwise `*lock` holds it until that is closed, or is -1 where no
 * lock can be had. */
bool template_lock_try(const char *template_path, int *lock);
