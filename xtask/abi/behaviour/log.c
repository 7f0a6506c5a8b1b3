/* BAREVERBS_LOG=debug names the call, the argument and what is wrong with it. */

#include "rig.h"

/* The call fails, and the log has gained this text. */
#define SAYS(failed, text)                                         \
    do {                                                           \
        char said[512] = "";                                       \
        CHECK(!ftruncate(2, 0) && !lseek(2, 0, SEEK_SET));         \
        CHECK((failed) && pread(2, said, sizeof said - 1, 0) > 0); \
        if (!strstr(said, text)) dprintf(1, "%s", said);           \
        CHECK(strstr(said, text));                                 \
    } while (0)

CASE(the_log_says_what_was_wrong) {
    CHECK(!setenv("BAREVERBS_LOG", "debug", 1) && dup2(memfd_create("log", 0), 2) == 2);
    open_device();
    struct end end = make_end();
    SAYS(ibv_query_port(context, 2, &(struct ibv_port_attr){0}), "ibv_query_port: port_num is not 1");
    SAYS(!ibv_create_cq(context, 0, NULL, NULL, 0), "ibv_create_cq: cqe or max_wr is 0");
    SAYS(!ibv_reg_mr(pd, end.word, 8, IBV_ACCESS_REMOTE_WRITE), "needs IBV_ACCESS_LOCAL_WRITE");
    SAYS(!ibv_import_pd(context, 0), "ibv_import_pd: not supported");
    struct ibv_qp_init_attr init = {.send_cq = end.cq, .recv_cq = end.cq, .cap = {1, 1, 1, 99}, .qp_type = IBV_QPT_RC};
    SAYS(!ibv_create_qp(pd, &init), "ibv_create_qp: cap.max_recv_sge is above");

    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    SAYS(ibv_modify_qp(end.qp, &attr, mask), "RC from RESET to INIT: attr_mask lacks IBV_QP_ACCESS_FLAGS");
    SAYS(ibv_modify_qp(end.qp, &attr, mask | IBV_QP_ACCESS_FLAGS | IBV_QP_DEST_QPN), "must not have IBV_QP_DEST_QPN");
    join(end, card_of(end));
    SAYS(ibv_modify_qp(end.qp, &attr, IBV_QP_STATE), "RC from RTS to INIT");
    attr.min_rnr_timer = 32;
    SAYS(ibv_modify_qp(end.qp, &attr, IBV_QP_MIN_RNR_TIMER), "min_rnr_timer is above 31");

    struct ibv_sge two[2] = {0};
    struct ibv_recv_wr *bad, wr = {.sg_list = two, .num_sge = 2};
    SAYS(ibv_post_recv(end.qp, &wr, &bad), "ibv_post_recv: num_sge is above the QP's max_recv_sge");
    wr.num_sge = 1, wr.next = &wr;
    SAYS(ibv_post_recv(end.qp, &wr, &bad), "ibv_post_recv: the QP has max_recv_wr requests outstanding");
}
