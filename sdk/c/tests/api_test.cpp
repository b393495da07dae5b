// Wrong use of the public API, from C++.
#include <cstdint>
#include <string>
#include <tickrelay.h>

#include "check.h"

#include <arpa/inet.h>
#include <sys/socket.h>

// A socket of the test's own, which never answers.
static std::string silent_address() {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int opened = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(bind(opened, reinterpret_cast<sockaddr *>(&address), size) == 0);
    CHECK(getsockname(opened, reinterpret_cast<sockaddr *>(&address), &size) == 0);
    return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

static void test_bad_addresses() {
    for (const char *address : {"", ",", "a,", ":1", "a:", "a:0", "a:65536", "a:1x", "[::1", "[::1]1", "a b", "ws://a", "tickrelay://a:1",
                                "tickrelay://", "a,a,a,a,a,a,a,a,a"}) {
        tr_client *client = nullptr;
        CHECK(tr_connect(address, nullptr, &client) == TR_ERROR_BAD_ADDRESS && !client);
    }
}

static void test_sized_structs(const char *address) {
    struct {
        tr_config config;
        uint64_t from_a_later_release;
    } later{};
    tr_client *client = nullptr;
    CHECK(tr_connect(address, &later.config, &client) == TR_ERROR_INVALID_ARGUMENT);
    later.config.size = sizeof later;
    later.from_a_later_release = 1;
    CHECK(tr_connect(address, &later.config, &client) == TR_ERROR_INVALID_ARGUMENT);
    later.from_a_later_release = 0;
    CHECK(tr_connect(address, &later.config, &client) == TR_OK);

    tr_join_request released; // what lies beyond its size is not read
    memset(&released, 0xff, sizeof released);
    memset(&released, 0, offsetof(tr_join_request, seat));
    released.size = offsetof(tr_join_request, seat);
    CHECK(tr_join_with(client, &released) > 0);

    tr_limits earlier;
    TR_INIT(earlier);
    earlier.size = offsetof(tr_limits, state_keys);
    CHECK(tr_get_limits(client, &earlier) == TR_OK && earlier.state_value == 1024 && earlier.state_keys == 0);
    tr_destroy(client);
}

static void test_calls(const char *address) {
    tr_client *client = nullptr;
    CHECK(tr_connect(address, nullptr, &client) == TR_OK);
    CHECK(tr_send(nullptr, TR_ORDERED, 0, "", 0) == TR_ERROR_INVALID_ARGUMENT && !tr_poll(nullptr) && !tr_get_room(client));
    CHECK(tr_send(client, 4, 0, "", 0) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_send(client, TR_ORDERED, 256, "", 0) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_send(client, TR_ORDERED, 0, nullptr, 1) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_send(client, TR_ORDERED, 0, "", SIZE_MAX) == TR_ERROR_MESSAGE_TOO_LARGE);
    CHECK(tr_send(client, TR_ORDERED, 0, "", 0) == TR_ERROR_NOT_IN_ROOM);
    const uint32_t member = 2;
    tr_send_options whisper; // without its audience, it would reach everyone
    TR_INIT(whisper);
    whisper.members = &member;
    whisper.member_count = 1;
    CHECK(tr_send_with(client, TR_ORDERED, 0, "", 0, &whisper) == TR_ERROR_INVALID_ARGUMENT);
    tr_room_change unnamed;
    TR_INIT(unnamed);
    unnamed.locked = 1;
    CHECK(tr_configure(client, &unnamed) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_subscribe(client, nullptr, 1) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_join(client, std::string(40000, 'a').c_str()) == TR_ERROR_MESSAGE_TOO_LARGE);
    const tr_state_id beyond = {UINT32_MAX, 0};
    CHECK(tr_delete_states(client, nullptr, 1) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_delete_states(client, &beyond, 1) == TR_ERROR_INVALID_ARGUMENT);
    CHECK(tr_delete_states(client, &beyond, 2049) == TR_ERROR_MESSAGE_TOO_LARGE);
    CHECK(tr_move(client) == TR_ERROR_NOT_CONNECTED);
    int open = 0;
    while (open < 2000 && tr_leave(client) > 0) open++;
    CHECK(open > 1000 && tr_leave(client) == TR_ERROR_QUEUE_FULL);
    tr_close(client);
    const tr_event *event = tr_poll(client);
    CHECK(event && event->type == TR_EVENT_CLOSED && !tr_poll(client) && tr_leave(client) == TR_ERROR_CLOSED);
    CHECK(std::string(tr_result_name(INT32_MIN)) == "unknown");
    tr_destroy(client);
}

int main() {
    const std::string address = silent_address();
    test_bad_addresses();
    test_sized_structs(address.c_str());
    test_calls(address.c_str());
}
