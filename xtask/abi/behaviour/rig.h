/* What the libraries must do and no stock tool shows. Each case runs in a process of its own, on
 * a link where several processes share the device. */

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds)                                                                 \
    do {                                                                             \
        if (!(holds)) {                                                              \
            dprintf(1, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #holds, errno); \
            _exit(1);                                                                \
        }                                                                            \
    } while (0)
#define FAILS(failed, code) CHECK((errno = 0, (failed)) && errno == (code))

#define CASE(name)                                                                       \
    static void name(void);                                                              \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
    static void name(void)

enum { DEPTH = 4, ALL = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

extern struct ibv_context *context;
extern struct ibv_pd *pd;

struct end {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint64_t *word;
};

/* What a peer needs to know of an end. */
struct card {
    uint32_t qpn, rkey;
    uint64_t address;
};

void add_case(const char *name, void (*run)(void));

/* Verbs. These use `context` and `pd`, which `open_device` sets. */
void open_device(void);
struct end make_end(void);
struct card card_of(struct end end);
void join(struct end end, struct card peer);
void make_pair(struct end *a, struct end *b);
enum ibv_wc_status next_status(struct ibv_cq *cq);
enum ibv_wc_status transfer(struct end end, enum ibv_wr_opcode opcode, struct card peer);

/* The connection manager. A null channel makes a synchronous identifier, and ports are in network order. */
struct sockaddr_in loopback(in_port_t port);
struct rdma_cm_id *listener(struct rdma_event_channel *channel);
struct rdma_cm_id *routed(struct rdma_event_channel *channel, in_port_t port);
void add_qp(struct rdma_cm_id *id);
/* Takes the next event, which must be of this type, and acknowledges it. Private data is not kept. */
struct rdma_cm_event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type);

/* Threads and processes. */
int is_readable(int fd);
void await_readable(int fd);
/* Sees that a thread has not ended a tenth of a second from now. */
void stays_blocked(pthread_t thread);
pthread_t start_blocked(void *(*call)(void *), void *argument);
void *result_of(pthread_t thread);
/* `fork`, for a child that ends with its parent. */
pid_t spawn(void);
int succeeds(pid_t child);
