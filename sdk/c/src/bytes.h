/* Bounded readers and writers of the wire's integers. After an overrun they do nothing but stay failed,
 * so one check at the end of a parse is enough. */
#ifndef TRI_BYTES_H
#define TRI_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const uint8_t *at;
    size_t left;
    bool failed;
} tri_reader;

/* Without data, a writer only measures. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
} tri_writer;

static inline tri_reader reader_of(const uint8_t *data, size_t size) { return (tri_reader){data, size, false}; }
static inline tri_reader text_of(const char *text) { return reader_of((const uint8_t *)text, strlen(text)); }
static inline tri_writer writer_of(uint8_t *data, size_t size) { return (tri_writer){data, 0, size, false}; }

static inline void read_fail(tri_reader *r) {
    r->failed = true;
    r->left = 0;
}

static inline tri_reader read_part(tri_reader *r, uint64_t size) {
    if (r->failed || size > r->left) {
        read_fail(r);
        return *r;
    }
    tri_reader part = reader_of(r->at, (size_t)size);
    r->at += size;
    r->left -= (size_t)size;
    return part;
}

static inline uint64_t read_le(tri_reader *r, size_t size) {
    tri_reader part = read_part(r, size);
    uint64_t value = 0;
    for (size_t i = 0; i < part.left; i++) value |= (uint64_t)part.at[i] << (8 * i);
    return value;
}

static inline uint8_t read_u8(tri_reader *r) { return (uint8_t)read_le(r, 1); }
static inline uint16_t read_u16(tri_reader *r) { return (uint16_t)read_le(r, 2); }

static inline uint64_t read_varint(tri_reader *r, uint64_t most) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_u8(r);
        if (shift == 63 && byte > 1) break;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (value > most) break;
        if (byte < 0x80) return value;
    }
    read_fail(r);
    return 0;
}

static inline uint32_t read_varint32(tri_reader *r) { return (uint32_t)read_varint(r, UINT32_MAX); }
static inline tri_reader read_entry(tri_reader *r) { return read_part(r, read_varint32(r)); }

static inline void write_bytes(tri_writer *w, const void *bytes, size_t size) {
    if (w->failed || size > w->capacity - w->size) {
        w->failed = true;
        return;
    }
    if (w->data && size) memcpy(w->data + w->size, bytes, size);
    w->size += size;
}

static inline void write_u8(tri_writer *w, unsigned value) {
    uint8_t byte = (uint8_t)value;
    write_bytes(w, &byte, 1);
}

static inline void write_le(tri_writer *w, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) write_u8(w, (uint8_t)(value >> (8 * i)));
}

static inline void write_varint(tri_writer *w, uint64_t value) {
    for (; value >= 0x80; value >>= 7) write_u8(w, (uint8_t)value | 0x80U);
    write_u8(w, (uint8_t)value);
}

/* Returns the number nearest to expected that has these low bits. It may be negative. */
static inline int64_t expand(uint16_t low, uint64_t expected) {
    int64_t ahead = (uint16_t)(low - (uint16_t)expected);
    return (int64_t)expected + (ahead < 0x8000 ? ahead : ahead - 0x10000);
}

#endif
