/* The initiator of Noise_NX_25519_ChaChaPoly_SHA256, and the datagrams that carry it. */
#ifndef TRI_HANDSHAKE_H
#define TRI_HANDSHAKE_H

#include "bytes.h"
#include "wire.h"

typedef struct {
    uint8_t secret[KEY_SIZE];
    uint8_t hello[HELLO_SIZE];
} tri_handshake;

typedef struct {
    uint8_t send[KEY_SIZE], receive[KEY_SIZE], relay[KEY_SIZE];
    uint8_t id[8], reset_token[16];
    uint32_t features; /* the relay's */
} tri_keys;

void tri_handshake_begin(tri_handshake *handshake, const uint8_t secret[KEY_SIZE], uint32_t features);
/* Returns bits of the public ephemeral key: random, but no secret. */
uint64_t tri_handshake_seed(const tri_handshake *handshake);
/* Each of these returns false, and changes nothing, unless the datagram is a valid one of its type. */
bool tri_handshake_retry(tri_handshake *handshake, tri_reader datagram);
bool tri_handshake_refusal(const tri_handshake *handshake, tri_reader datagram, tri_reader *reason);
bool tri_handshake_welcome(const tri_handshake *handshake, tri_reader datagram, tri_keys *keys);

#endif
