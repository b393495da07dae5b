#include "packet.h"

#include <sodium.h>

enum { NONCE_SIZE = 12, ACK_REACH = 64, ACK_RUNS = 64 };

static void make_nonce(uint8_t nonce[NONCE_SIZE], uint64_t number) {
    tri_writer w = writer_of(nonce, NONCE_SIZE);
    write_le(&w, 0, 4);
    write_le(&w, number, 8);
}

size_t tri_packet_seal(const tri_keys *keys, uint8_t flags, uint64_t number, uint8_t *datagram, size_t size) {
    uint8_t nonce[NONCE_SIZE];
    make_nonce(nonce, number);
    tri_writer header = writer_of(datagram, UP_HEADER);
    write_u8(&header, flags);
    write_bytes(&header, keys->id, sizeof keys->id);
    write_le(&header, number, 2);
    crypto_aead_chacha20poly1305_ietf_encrypt(datagram + UP_HEADER, NULL, datagram + UP_HEADER, size - UP_HEADER,
                                              datagram, UP_HEADER, NULL, nonce, keys->send);
    return size + TAG_SIZE;
}

static bool has(const tri_received *received, uint64_t number) {
    return number < received->next && (received->seen[number % REPLAY_WINDOW / 64] >> number % 64 & 1);
}

bool tri_packet_open(const tri_keys *keys, const tri_received *received, uint8_t *datagram, size_t size,
                     uint64_t *number, tri_reader *plaintext) {
    if (size < DOWN_HEADER + TAG_SIZE || size > MAX_DATAGRAM) return false;
    tri_reader header = reader_of(datagram, DOWN_HEADER);
    if (read_u8(&header) & (FLAG_LONG | FLAG_ROTATION)) return false;
    int64_t expanded = expand(read_u16(&header), received->next);
    *number = (uint64_t)expanded;
    if (expanded < 0 || *number + REPLAY_WINDOW < received->next || has(received, *number)) return false;
    uint8_t nonce[NONCE_SIZE];
    make_nonce(nonce, *number);
    *plaintext = reader_of(datagram + DOWN_HEADER, size - DOWN_HEADER - TAG_SIZE);
    return crypto_aead_chacha20poly1305_ietf_decrypt(datagram + DOWN_HEADER, NULL, NULL, datagram + DOWN_HEADER,
                                                     size - DOWN_HEADER, datagram, DOWN_HEADER, nonce,
                                                     keys->receive) == 0;
}

void tri_received_add(tri_received *received, uint64_t number, tri_time now) {
    /* A packet counts as lost only when it is this far behind, since it may just be late. */
    const uint64_t patience = 16;
    for (; received->next <= number; received->next++) {
        uint64_t n = received->next;
        if (n >= patience) received->loss += ((has(received, n - patience) ? 0.0F : 1.0F) - received->loss) / 64;
        received->seen[n % REPLAY_WINDOW / 64] &= ~((uint64_t)1 << n % 64);
        received->highest_at = now;
    }
    received->seen[number % REPLAY_WINDOW / 64] |= (uint64_t)1 << number % 64;
}

/* Counts the packets below top, down to bottom, that all were or all were not received. */
static uint64_t stretch(const tri_received *received, uint64_t top, uint64_t bottom, bool arrived) {
    uint64_t n = top;
    while (n > bottom && has(received, n - 1) == arrived) n--;
    return top - n;
}

void tri_received_write_ack(tri_received *received, tri_time now, tri_writer *w) {
    uint64_t top = received->next;
    uint64_t *sixth_last = &received->reported[received->acks++ % COUNT(received->reported)];
    uint64_t reach = MIN(MAX(top - *sixth_last, ACK_REACH), REPLAY_WINDOW);
    uint64_t bottom = top - MIN(top, reach);
    *sixth_last = top;
    write_le(w, top - 1, 2);
    write_u8(w, (unsigned)MIN((now - received->highest_at) / 250, 255));
    for (int runs = 1;; runs++) {
        uint64_t run = stretch(received, top, bottom, true);
        uint64_t gap = stretch(received, top - run, bottom, false);
        top -= run + gap;
        bool more = top > bottom && runs < ACK_RUNS;
        write_varint(w, run << 1 | more);
        if (!more) return;
        write_varint(w, gap);
    }
}
