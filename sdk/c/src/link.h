/* Drives a session over real sockets: finds a relay among the addresses, and follows changes of network. */
#ifndef TRI_LINK_H
#define TRI_LINK_H

#include "system.h"

#include "session.h"

typedef struct {
    tri_session session;
    size_t next_address;
    tri_time connect_timeout;
    tri_time deadline, give_up_at; /* for all the addresses, and for the target */
    tri_time dial_at;              /* the end of the pause before the next try to rejoin or carry on */
    unsigned tries;                /* of a rejoin, at the current address */
    tri_lookup *lookup;
    tri_endpoints endpoints;
    size_t current, failures; /* among the target's endpoints */
    tri_endpoint latest;      /* of the latest live session */
    tri_socket socket;
    bool socket_failed;
    tri_time opened_at, pumped_at;
    tri_time rates_at;
    uint64_t sent_before, received_before;
    uint32_t upload_rate, download_rate;
} tri_link;

/* The timeout and the session, with its addresses, are set. */
void tri_link_init(tri_link *link);
/* Reads the socket, and sends what is due. */
void tri_link_pump(tri_link *link);
int tri_link_move(tri_link *link);
void tri_link_close(tri_link *link);

#endif
