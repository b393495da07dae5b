#include "system.h"

/* Datagrams wait in the socket from one frame to the next. The system may grant less. */
enum { RECEIVE_BUFFER = 2 << 20 };

#ifdef _WIN32

typedef int io_size;

bool tri_network_begin(void) {
    WSADATA data;
    return WSAStartup(MAKEWORD(2, 2), &data) == 0;
}

void tri_network_end(void) { WSACleanup(); }
void tri_socket_close(tri_socket socket) { closesocket(socket); }
static bool would_block(void) { return WSAGetLastError() == WSAEWOULDBLOCK; }

static bool prepare(tri_socket socket) {
    u_long on = 1;
    SetHandleInformation((HANDLE)socket, HANDLE_FLAG_INHERIT, 0);
    return ioctlsocket(socket, (long)FIONBIO, &on) == 0;
}

#else

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef size_t io_size;

bool tri_network_begin(void) { return true; }
void tri_network_end(void) {}
void tri_socket_close(tri_socket socket) { close(socket); }
static bool would_block(void) { return errno == EAGAIN || errno == EINTR; }

static bool prepare(tri_socket socket) {
#ifdef SO_NOSIGPIPE
    /* iOS breaks the sockets of a suspended app, and then raises SIGPIPE. */
    int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
#endif
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 && fcntl(socket, F_SETFL, O_NONBLOCK) == 0;
}

#endif

tri_socket tri_socket_open(const tri_endpoint *remote) {
    tri_socket opened = socket(remote->address.ss_family, SOCK_DGRAM, IPPROTO_UDP);
    if (opened == NO_SOCKET) return NO_SOCKET;
    int size = RECEIVE_BUFFER;
    setsockopt(opened, SOL_SOCKET, SO_RCVBUF, (const char *)&size, sizeof size);
    if (prepare(opened) && connect(opened, (const struct sockaddr *)&remote->address, remote->size) == 0) return opened;
    tri_socket_close(opened);
    return NO_SOCKET;
}

bool tri_socket_send(tri_socket socket, const uint8_t *datagram, size_t size) {
    return send(socket, (const char *)datagram, (io_size)size, 0) >= 0 || would_block();
}

int tri_socket_receive(tri_socket socket, uint8_t *datagram, size_t capacity) {
    int size = (int)recv(socket, (char *)datagram, (io_size)capacity, 0);
    if (size >= 0) return size;
    return would_block() ? SOCKET_EMPTY : SOCKET_FAILED;
}

static void local_host(tri_socket socket, struct in6_addr *host) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } local;
    socklen_t size = sizeof local;
    memset(host, 0, sizeof *host);
    memset(&local, 0, sizeof local);
    if (getsockname(socket, &local.any, &size) != 0) return;
    if (local.any.sa_family == AF_INET) memcpy(host, &local.v4.sin_addr, sizeof local.v4.sin_addr);
    else *host = local.v6.sin6_addr;
}

bool tri_socket_same_host(tri_socket a, tri_socket b) {
    struct in6_addr hosts[2];
    local_host(a, &hosts[0]);
    local_host(b, &hosts[1]);
    return memcmp(hosts[0].s6_addr, hosts[1].s6_addr, sizeof hosts[0].s6_addr) == 0;
}
