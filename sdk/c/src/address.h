/* Addresses as users write them. */
#ifndef TRI_ADDRESS_H
#define TRI_ADDRESS_H

#include "bytes.h"
#include "wire.h"

enum { MAX_ADDRESSES = 8, MAX_HOST = 256, KEY_TEXT = 43 };

typedef struct {
    char host[MAX_HOST];
    uint16_t port;
    bool pinned;
    uint8_t pin[KEY_SIZE];
} tri_address;

bool tri_address_parse(const char *text, size_t size, tri_address *address);
/* Returns how many addresses the commas separate, or 0 if one is bad or there are too many. */
size_t tri_address_parse_list(const char *text, tri_address addresses[MAX_ADDRESSES]);
void tri_address_format_key(const uint8_t key[KEY_SIZE], char text[KEY_TEXT + 1]);

#endif
