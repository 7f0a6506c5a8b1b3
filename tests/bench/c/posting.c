// Signalled 64-byte writes on an RC QP that is its own peer: the work of the `posting` program, in C.
//
//     posting LIST ROUNDS classic|extended DEVICE GID_INDEX
//
// Only the functions named counted_* are counted.

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define COUNTED __attribute__((noipa)) static

enum { SIZE = 64, DEPTH = 64, PORT = 1 };

static unsigned char memory[2][DEPTH][SIZE];

static void fail(int line, const char *condition) {
    fprintf(stderr, "posting.c:%d: %s does not hold\n", line, condition);
    exit(1);
}

COUNTED bool counted_post(struct ibv_qp *qp, struct ibv_send_wr *list) {
    struct ibv_send_wr *refused;
    return ibv_post_send(qp, list, &refused) == 0;
}

COUNTED int counted_poll(struct ibv_cq *cq, int room, struct ibv_wc *into) {
    return ibv_poll_cq(cq, room, into);
}

COUNTED bool counted_post_extended(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr) {
    ibv_wr_start(qp);
    for (; wr; wr = wr->next) {
        qp->wr_id = wr->wr_id;
        qp->wr_flags = wr->send_flags;
        ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
    }
    return ibv_wr_complete(qp) == 0;
}

// It reads only the fields that are checked.
COUNTED int counted_poll_extended(struct ibv_cq_ex *cq, int room, struct ibv_wc *into) {
    struct ibv_poll_cq_attr attr = {0};
    int count = 0;
    if (ibv_start_poll(cq, &attr) != 0)
        return 0;
    do {
        into[count].wr_id = cq->wr_id;
        into[count].status = cq->status;
        into[count].opcode = ibv_wc_read_opcode(cq);
    } while (++count < room && ibv_next_poll(cq) == 0);
    ibv_end_poll(cq);
    return count;
}

static struct ibv_context *open_device(const char *name) {
    struct ibv_device **device = ibv_get_device_list(NULL);
    CHECK(device);
    while (*device && strcmp(ibv_get_device_name(*device), name) != 0)
        device++;
    CHECK(*device);
    return ibv_open_device(*device);
}

static void connect_to_itself(struct ibv_qp *qp, int gid_index) {
    struct ibv_qp_attr attr = {
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp->qp_num,
        .ah_attr = {.is_global = 1, .port_num = PORT, .grh = {.sgid_index = gid_index, .hop_limit = 64}},
        .timeout = 18,
        .retry_cnt = 7,
    };
    CHECK(ibv_query_gid(qp->context, PORT, gid_index, &attr.ah_attr.grh.dgid) == 0);
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]) == 0);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, bool is_extended) {
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = DEPTH, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .comp_mask = IBV_QP_INIT_ATTR_PD | (is_extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
    };
    return ibv_create_qp_ex(pd->context, &attr);
}

// The model answers a command only after it has done the work of an earlier doorbell.
static void settle(struct ibv_qp *qp) {
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init_attr;
    CHECK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init_attr) == 0);
}

static void run(struct ibv_qp *qp, struct ibv_cq_ex *cq_ex, struct ibv_mr *mr, int list, long first) {
    struct ibv_sge sources[DEPTH];
    struct ibv_send_wr requests[DEPTH];
    struct ibv_wc done[DEPTH];
    for (int at = 0; at < list; at++) {
        memset(memory[0][at], (first + at) % 251 + 1, SIZE);
        sources[at] = (struct ibv_sge){(uintptr_t)memory[0][at], SIZE, mr->lkey};
        requests[at] = (struct ibv_send_wr){
            .wr_id = first + at,
            .next = at + 1 < list ? &requests[at + 1] : NULL,
            .sg_list = &sources[at],
            .num_sge = 1,
            .opcode = IBV_WR_RDMA_WRITE,
            .send_flags = IBV_SEND_SIGNALED,
            .wr.rdma = {(uintptr_t)memory[1][at], mr->rkey},
        };
    }
    CHECK(cq_ex ? counted_post_extended(ibv_qp_to_qp_ex(qp), requests) : counted_post(qp, requests));
    settle(qp);
    CHECK(list == (cq_ex ? counted_poll_extended(cq_ex, list, done) : counted_poll(qp->send_cq, list, done)));
    for (int at = 0; at < list; at++) {
        CHECK(done[at].wr_id == requests[at].wr_id && done[at].status == IBV_WC_SUCCESS);
        CHECK(done[at].opcode == IBV_WC_RDMA_WRITE);
        CHECK(memcmp(memory[0][at], memory[1][at], SIZE) == 0);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 6);
    int list = atoi(argv[1]), rounds = atoi(argv[2]);
    bool is_extended = strcmp(argv[3], "extended") == 0;
    CHECK(list >= 1 && list <= DEPTH && (is_extended || strcmp(argv[3], "classic") == 0));

    struct ibv_context *context = open_device(argv[4]);
    CHECK(context);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    CHECK(pd);
    struct ibv_cq_init_attr_ex cq_attr = {
        .cqe = DEPTH,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
        .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
    };
    struct ibv_cq_ex *cq_ex = is_extended ? ibv_create_cq_ex(context, &cq_attr) : NULL;
    struct ibv_cq *cq = is_extended ? ibv_cq_ex_to_cq(cq_ex) : ibv_create_cq(context, DEPTH, NULL, NULL, 0);
    struct ibv_mr *mr = ibv_reg_mr(pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    CHECK(cq && mr);
    struct ibv_qp *qp = create_qp(pd, cq, is_extended);
    CHECK(qp);
    connect_to_itself(qp, atoi(argv[5]));

    for (long round = 0; round < rounds; round++)
        run(qp, cq_ex, mr, list, round * list);
    return 0;
}
