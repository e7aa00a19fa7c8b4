/* Writes a tree as the plainest of tars, for sqfstar: each path once, beneath a directory that came
 * before it, with numeric owners. libarchive's writers do not fit: its GNU format has no extended
 * attributes, and sqfstar 4.5 cuts the leading / or ../ off a link's target in its pax format. */
#pragma once

#include "unpacker/root_tree.h"

MUST_CHECK bool tar_write(struct root_tree *tree, int out, struct error *error);
