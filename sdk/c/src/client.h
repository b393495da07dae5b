/* What the public functions share: the lock, and structs that carry their size. */
#ifndef TRI_CLIENT_H
#define TRI_CLIENT_H

#include "link.h"

struct tr_client {
    tri_link link;
    tri_mutex mutex; /* against the keepalive thread */
    tri_thread keepalive;
    bool has_keepalive, stopping;
    bool polling;      /* tr_poll has not returned NULL since it last read the socket */
    uint64_t last_due; /* the serial of the last event in this round of polling */
};

tri_session *tri_enter(tr_client *client);
int32_t tri_exit(tr_client *client, int32_t result);
/* Copies a struct from a game built against any release. Fails if it sets a field that this one lacks. */
bool tri_read_sized(void *to, size_t size, const void *from);

#endif
