/* Events as lines of text, as test/crosstest and testdata/golden write them. */
#ifndef DESCRIBE_H
#define DESCRIBE_H

#include <tickrelay.h>

/* Each returns text that is valid until its next call. */
const char *describe_groups(const tr_room *room);
const char *describe_event(const tr_event *event);
const char *describe_properties(tr_properties properties);
const char *or_dash(const char *text);

#endif
