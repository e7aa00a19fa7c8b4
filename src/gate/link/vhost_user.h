/* The link to a VMM that speaks vhost-user. */
#pragma once

#include "gate/gate.h"

struct link *vhost_user_new(struct gate *gate);
