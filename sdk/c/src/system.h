/* What differs between POSIX and Windows: the clock, threads and sockets. */
#ifndef TRI_SYSTEM_H
#define TRI_SYSTEM_H

#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
typedef SOCKET tri_socket;
typedef SRWLOCK tri_mutex;
typedef HANDLE tri_thread_handle;
#define NO_SOCKET INVALID_SOCKET
#else
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>
typedef int tri_socket;
typedef pthread_mutex_t tri_mutex;
typedef pthread_t tri_thread_handle;
#define NO_SOCKET (-1)
#endif

#include "address.h"

/* thread.c */
typedef struct {
    tri_thread_handle handle;
    void (*run)(void *argument);
    void *argument;
} tri_thread;

tri_time tri_now(void); /* monotonic, and above 0 */
void tri_sleep(unsigned milliseconds);
bool tri_mutex_init(tri_mutex *mutex);
void tri_mutex_free(tri_mutex *mutex);
void tri_lock(tri_mutex *mutex);
void tri_unlock(tri_mutex *mutex);
/* The thread struct must stay where it is until run has begun. */
bool tri_thread_start(tri_thread *thread, void (*run)(void *argument), void *argument);
void tri_thread_join(tri_thread *thread);
void tri_thread_detach(tri_thread *thread);

/* socket.c */
typedef struct {
    struct sockaddr_storage address;
    socklen_t size;
} tri_endpoint;

enum { SOCKET_EMPTY = -1, SOCKET_FAILED = -2 };

bool tri_network_begin(void); /* counted: pair each success with tri_network_end */
void tri_network_end(void);
tri_socket tri_socket_open(const tri_endpoint *remote); /* connected, and never blocking */
void tri_socket_close(tri_socket socket);
bool tri_socket_send(tri_socket socket, const uint8_t *datagram, size_t size);
int tri_socket_receive(tri_socket socket, uint8_t *datagram, size_t capacity);
bool tri_socket_same_host(tri_socket a, tri_socket b); /* whether they send from the same IP address */

/* resolve.c */
enum { MAX_ENDPOINTS = 4 };

typedef struct {
    tri_endpoint items[MAX_ENDPOINTS];
    size_t count;
} tri_endpoints;

typedef struct tri_lookup tri_lookup;

bool tri_resolve_literal(const tri_address *address, tri_endpoints *endpoints);
tri_lookup *tri_lookup_begin(const tri_address *address);
bool tri_lookup_done(tri_lookup *lookup, tri_endpoints *endpoints);
void tri_lookup_release(tri_lookup *lookup); /* never waits for the lookup; NULL is allowed */

#endif
