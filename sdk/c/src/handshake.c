#include "handshake.h"

#include <sodium.h>

enum { EPHEMERAL_AT = 5, PARAMS_AT = 37, PARAMS_SIZE = 6, COOKIE_AT = 43, COOKIE_SIZE = 16, ECHO_SIZE = 16 };
enum { FEATURES_SIZE = 4 };

typedef struct {
    uint8_t hash[32], chain[32], key[32];
} noise;

static void mix_hash(noise *n, const uint8_t *data, size_t size) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, n->hash, sizeof n->hash);
    crypto_hash_sha256_update(&state, data, size);
    crypto_hash_sha256_final(&state, n->hash);
}

/* Noise's HKDF, whose two outputs become the chain and the key. libsodium 1.0.18 has only the HMAC. */
static void derive(noise *n, const uint8_t *input, size_t size) {
    uint8_t secret[32];
    uint8_t block[33] = {1};
    crypto_auth_hmacsha256(secret, input, size, n->chain);
    crypto_auth_hmacsha256(n->chain, block, 1, secret);
    memcpy(block, n->chain, 32);
    block[32] = 2;
    crypto_auth_hmacsha256(n->key, block, sizeof block, secret);
    sodium_memzero(secret, sizeof secret);
    sodium_memzero(block, sizeof block);
}

static bool mix_exchange(noise *n, const uint8_t *secret, const uint8_t *public_key) {
    uint8_t shared[KEY_SIZE];
    if (crypto_scalarmult(shared, secret, public_key) != 0) return false;
    derive(n, shared, sizeof shared);
    sodium_memzero(shared, sizeof shared);
    return true;
}

/* In NX each key opens one text, so the nonce is always 0. */
static bool decrypt(noise *n, tri_reader sealed, uint8_t *plain) {
    const uint8_t nonce[12] = {0};
    if (crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, sealed.at, sealed.left, n->hash,
                                                  sizeof n->hash, nonce, n->key) != 0)
        return false;
    mix_hash(n, sealed.at, sealed.left);
    return true;
}

void tri_handshake_begin(tri_handshake *handshake, const uint8_t secret[KEY_SIZE], uint32_t features) {
    uint8_t ephemeral[KEY_SIZE];
    memset(handshake, 0, sizeof *handshake);
    memcpy(handshake->secret, secret, KEY_SIZE);
    crypto_scalarmult_base(ephemeral, secret);
    tri_writer w = writer_of(handshake->hello, HELLO_SIZE);
    write_u8(&w, TYPE_HELLO);
    write_bytes(&w, "TR", 2);
    write_le(&w, PROTOCOL_VERSION, 2);
    write_bytes(&w, ephemeral, KEY_SIZE);
    write_le(&w, features, FEATURES_SIZE);
    write_le(&w, MAX_DATAGRAM, 2);
}

uint64_t tri_handshake_seed(const tri_handshake *handshake) {
    tri_reader ephemeral = reader_of(handshake->hello + EPHEMERAL_AT, KEY_SIZE);
    return read_le(&ephemeral, sizeof(uint64_t));
}

static bool echoes(const tri_handshake *handshake, tri_reader *datagram, uint8_t type) {
    if (read_u8(datagram) != type) return false;
    tri_reader echo = read_part(datagram, ECHO_SIZE);
    return !echo.failed && memcmp(echo.at, handshake->hello + EPHEMERAL_AT, ECHO_SIZE) == 0;
}

bool tri_handshake_retry(tri_handshake *handshake, tri_reader datagram) {
    if (!echoes(handshake, &datagram, TYPE_RETRY) || datagram.left < COOKIE_SIZE) return false;
    if (memcmp(handshake->hello + COOKIE_AT, datagram.at, COOKIE_SIZE) == 0) return false;
    memcpy(handshake->hello + COOKIE_AT, datagram.at, COOKIE_SIZE);
    return true;
}

bool tri_handshake_refusal(const tri_handshake *handshake, tri_reader datagram, tri_reader *reason) {
    if (!echoes(handshake, &datagram, TYPE_REFUSAL)) return false;
    uint16_t oldest = read_u16(&datagram);
    uint16_t newest = read_u16(&datagram);
    if (!datagram.left) return false;
    /* A relay that speaks this version and yet refuses it got a damaged hello. */
    if (oldest <= PROTOCOL_VERSION && PROTOCOL_VERSION <= newest && datagram.left == strlen("wrong_version") &&
        memcmp(datagram.at, "wrong_version", datagram.left) == 0)
        return false;
    *reason = datagram;
    return true;
}

bool tri_handshake_welcome(const tri_handshake *handshake, tri_reader datagram, tri_keys *keys) {
    static const uint8_t prologue[] = {'t', 'i', 'c', 'k', 'r', 'e', 'l', 'a', 'y', PROTOCOL_VERSION, 0};
    static const char name[] = "Noise_NX_25519_ChaChaPoly_SHA256";
    if (read_u8(&datagram) != TYPE_WELCOME || datagram.left >= MAX_DATAGRAM) return false;
    tri_reader ephemeral = read_part(&datagram, KEY_SIZE);
    tri_reader sealed_key = read_part(&datagram, KEY_SIZE + TAG_SIZE);
    if (datagram.left < sizeof keys->id + sizeof keys->reset_token + PARAMS_SIZE + TAG_SIZE) return false;

    noise n;
    memcpy(n.hash, name, sizeof n.hash);
    memcpy(n.chain, name, sizeof n.chain);
    mix_hash(&n, prologue, sizeof prologue);
    mix_hash(&n, handshake->hello + EPHEMERAL_AT, KEY_SIZE);
    mix_hash(&n, handshake->hello + PARAMS_AT, PARAMS_SIZE);
    mix_hash(&n, ephemeral.at, KEY_SIZE);

    uint8_t relay[KEY_SIZE];
    uint8_t payload[MAX_DATAGRAM];
    bool valid = mix_exchange(&n, handshake->secret, ephemeral.at) && decrypt(&n, sealed_key, relay) &&
                 mix_exchange(&n, handshake->secret, relay) && decrypt(&n, datagram, payload);
    if (valid) {
        derive(&n, payload, 0);
        memcpy(keys->send, n.chain, KEY_SIZE);
        memcpy(keys->receive, n.key, KEY_SIZE);
        memcpy(keys->relay, relay, KEY_SIZE);
        memcpy(keys->id, payload, sizeof keys->id);
        memcpy(keys->reset_token, payload + sizeof keys->id, sizeof keys->reset_token);
        tri_reader params = reader_of(payload + sizeof keys->id + sizeof keys->reset_token, PARAMS_SIZE);
        keys->features = (uint32_t)read_le(&params, FEATURES_SIZE);
    }
    sodium_memzero(&n, sizeof n);
    return valid;
}
