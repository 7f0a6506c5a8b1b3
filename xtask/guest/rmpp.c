// Long management datagrams through libibumad, so that Linux does the RMPP.
//
//     rmpp serve COUNT
//     rmpp ask ADDRESS SIZE...
//
// A client sends gets of a vendor class. Each answer is as long as its question, and each has a
// pattern that the other side checks. The client ends with a send, until which the server stays to
// repeat what was lost.

#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLASS = 0x30, HEADERS = 40, ROOM = 1 << 18, QUESTION = 3, ANSWER = 7, WAIT_MS = 25000 };

static const uint8_t OUI[3] = {0x12, 0x34, 0x56};
static int port;
static uint32_t agent;
static void *umad;

static uint8_t pattern(int at, int step) { return at * step + at / 251; }

// Sends `len` bytes of data to the address that is in `umad`.
static void transmit(uint8_t method, uint64_t transaction, int len, int step) {
    struct umad_vendor_packet *mad = umad_get_mad(umad);
    memset(mad, 0, sizeof *mad);
    mad->mad_hdr = (struct umad_hdr){
        .base_version = 1, .mgmt_class = CLASS, .class_version = 1, .method = method,
        .tid = htobe64(transaction), .attr_id = htobe16(0xff00),
    };
    mad->rmpp_hdr.rmpp_rtime_flags = len > 0 ? UMAD_RMPP_FLAG_ACTIVE : 0;
    memcpy(mad->oui, OUI, sizeof OUI);
    uint8_t *data = (uint8_t *)mad + HEADERS;
    for (int at = 0; at < len; at++) data[at] = pattern(at, step);
    int timeout = method == UMAD_METHOD_GET ? WAIT_MS / 5 : 0;
    if (umad_send(port, agent, umad, HEADERS + len, timeout, 3)) err(1, "umad_send");
}

// Gives the length of the data.
static int receive(uint8_t method, int step) {
    int len = ROOM;
    if (umad_recv(port, umad, &len, WAIT_MS) < 0) err(1, "umad_recv");
    if (umad_status(umad)) errx(1, "a message failed: %s", strerror(umad_status(umad)));
    struct umad_hdr *header = umad_get_mad(umad);
    if (header->method != method) errx(1, "got method %#x, not %#x", header->method, method);
    uint8_t *data = (uint8_t *)header + HEADERS;
    for (int at = 0; step && at < len - HEADERS; at++)
        if (data[at] != pattern(at, step)) errx(1, "byte %d of %d is damaged", at, len - HEADERS);
    return len - HEADERS;
}

static void serve(int count) {
    puts("listening");
    while (count--) {
        int len = receive(UMAD_METHOD_GET, QUESTION);
        // The sender's address has no Q_Key.
        umad_get_mad_addr(umad)->qkey = htobe32(UMAD_QKEY);
        struct umad_hdr *header = umad_get_mad(umad);
        transmit(UMAD_METHOD_GET_RESP, be64toh(header->tid), len, ANSWER);
        printf("answered %d bytes\n", len);
    }
    receive(UMAD_METHOD_SEND, 0);
}

static void aim(const char *server) {
    memset(umad, 0, umad_size());
    ib_mad_addr_t *to = umad_get_mad_addr(umad);
    // GID 0 is the link-local one.
    *to = (ib_mad_addr_t){
        .qpn = htobe32(1), .qkey = htobe32(UMAD_QKEY), .grh_present = 1, .hop_limit = 64,
    };
    if (inet_pton(AF_INET6, server, to->gid) != 1) errx(2, "%s is no IPv6 address", server);
}

static void ask(const char *server, char **sizes) {
    uint32_t transaction = 0;
    for (; *sizes; sizes++) {
        int len = atoi(*sizes);
        aim(server);
        transmit(UMAD_METHOD_GET, ++transaction, len, QUESTION);
        int got = receive(UMAD_METHOD_GET_RESP, ANSWER);
        if (got != len) errx(1, "%d bytes answer %d", got, len);
        printf("asked %d bytes\n", len);
    }
    aim(server);
    transmit(UMAD_METHOD_SEND, ++transaction, 0, 0);
}

int main(int argc, char **argv) {
    if (argc < 3) errx(2, "too few arguments");
    setlinebuf(stdout);
    if (umad_init() || (port = umad_open_port("rxe0", 1)) < 0) errx(1, "cannot open rxe0");
    // The acknowledgements of a response are gets, so a client takes those too.
    struct umad_reg_attr attr = {
        .mgmt_class = CLASS, .mgmt_class_version = 1, .oui = 0x123456, .rmpp_version = 1,
        .method_mask = {1 << UMAD_METHOD_GET | 1 << UMAD_METHOD_SEND},
    };
    if (umad_register2(port, &attr, &agent)) errx(1, "cannot register an agent");
    if (!(umad = umad_alloc(1, umad_size() + ROOM))) err(1, "umad_alloc");

    if (!strcmp(argv[1], "serve")) serve(atoi(argv[2]));
    else ask(argv[2], argv + 3);
    puts("done");
}
