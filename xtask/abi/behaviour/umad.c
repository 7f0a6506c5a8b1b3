/* Management datagrams. */

#include "rig.h"

CASE(agents_exchange_datagrams) {
    enum { CLASS = 0x09, GET = 1, GET_RESPONSE = 0x81 };
    long gets[16 / sizeof(long)] = {1 << GET};
    int port = umad_open_port(NULL, 0), length = 256;
    int server = umad_register(port, CLASS, 1, 0, gets), client = umad_register(port, CLASS, 1, 0, NULL);
    CHECK(port >= 0 && server >= 0 && client >= 0 && umad_poll(port, 0) == -ETIMEDOUT);
    void *umad = umad_alloc(1, umad_size() + 256);
    uint8_t *mad = umad_get_mad(umad);
    ib_mad_addr_t route = {.gid_index = 1, .hop_limit = 1, .gid = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    memcpy(mad, (uint8_t[]){1, CLASS, 1, GET}, 4);
    CHECK(!umad_set_addr(umad, 0, 1, 0, 0x80010000) && !umad_set_grh(umad, &route));
    CHECK(!umad_send(port, client, umad, 256, 10000, 0) && umad_recv(port, umad, &length, -1) == server);
    mad[3] = GET_RESPONSE, mad[100] = 42;
    CHECK(!umad_send(port, server, umad, 256, 0, 0));
    mad[100] = 0;
    CHECK(umad_recv(port, umad, &length, -1) == client && !umad_status(umad) && mad[100] == 42);
    mad[3] = GET;
    CHECK(!umad_send(port, client, umad, 256, 10, 0) && umad_recv(port, umad, &length, -1) == server);
    CHECK(umad_recv(port, umad, &length, -1) == client && umad_status(umad) == ETIMEDOUT);
    CHECK(!umad_close_port(port));
}

CASE(umad_failures_follow_the_manual) {
    long gets[16 / sizeof(long)] = {1 << 1};
    void *umad = umad_alloc(1, umad_size() + 256);
    CHECK(umad_open_port("none", 0) == -ENODEV && umad_open_port(NULL, 2) == -EINVAL);
    int port = umad_open_port(NULL, 1), agent = umad_register(port, 0x09, 1, 0, gets);
    CHECK(agent >= 0 && umad_register(port, 0x09, 1, 0, gets) == -EPERM);
    CHECK(umad_register(-1, 0x09, 1, 0, NULL) == -EINVAL && umad_poll(-1, 0) == -EINVAL);
    FAILS(umad_recv(port, umad, &(int){255}, 0) == -EINVAL, EINVAL);
    FAILS(umad_recv(port, umad, &(int){256}, 0) == -EWOULDBLOCK, EWOULDBLOCK);
    FAILS(umad_recv(port, umad, &(int){256}, 1) == -ETIMEDOUT, ETIMEDOUT);
    CHECK(umad_send(port, agent + 1, umad, 256, 0, 0) == -EINVAL && umad_send(port, agent, umad, 256, 0, 0) == -EIO);
    CHECK(!umad_close_port(port) && umad_close_port(port) == -EINVAL);
}
