/* Reads testdata/golden/v1.txt, and runs a session against it in virtual time. */
#ifndef TRANSCRIPT_H
#define TRANSCRIPT_H

#include "check.h"
#include "session.h"

typedef struct {
    char kind[16], rest[6000];
    uint64_t number;
    uint8_t bytes[MAX_DATAGRAM], plaintext[MAX_DATAGRAM];
    size_t size, plaintext_size;
} golden_line;

typedef struct {
    tri_session session;
    uint8_t sent[MAX_DATAGRAM];
    size_t sent_size;
    size_t allocations, failing; /* the allocation with this number fails */
} replay;

/* The lines end with one whose kind is "". */
const golden_line *golden_lines(void);
const golden_line *golden_find(const char *kind);
bool line_is(const golden_line *line, const char *kind);

/* Returns a session that has sent its hello, or has ended for lack of memory. */
replay *replay_begin(size_t failing);
void replay_receive(replay *r, const golden_line *line);
/* Queues a little of everything, so that acks and credit have something to act on. */
void replay_send(replay *r);
void replay_end(replay *r);

#endif
