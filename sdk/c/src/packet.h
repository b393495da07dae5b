/* Sealing and opening packets, and the record of received ones that acks are made from. */
#ifndef TRI_PACKET_H
#define TRI_PACKET_H

#include "handshake.h"

typedef struct {
    uint64_t next; /* one above the highest accepted */
    uint64_t seen[REPLAY_WINDOW / 64];
    uint64_t reported[6]; /* next, at each of the latest acks */
    size_t acks;
    tri_time highest_at;
    float loss;
} tri_received;

/* The datagram has size bytes: room for the header, then the plaintext. Returns its size with the tag. */
size_t tri_packet_seal(const tri_keys *keys, uint8_t flags, uint64_t number, uint8_t *datagram, size_t size);
/* Decrypts in place, if the packet is authentic and new. */
bool tri_packet_open(const tri_keys *keys, const tri_received *received, uint8_t *datagram, size_t size,
                     uint64_t *number, tri_reader *plaintext);
void tri_received_add(tri_received *received, uint64_t number, tri_time now);
void tri_received_write_ack(tri_received *received, tri_time now, tri_writer *w);

#endif
