/* What the device says that it can do, it can. */

#include "rig.h"

/* Makes exactly `limit` objects, and destroys them. */
#define REACH(limit, make, destroy)                                 \
    do {                                                            \
        void **made = calloc(limit, sizeof *made);                  \
        for (int i = 0; i < (limit); i++) CHECK(made[i] = (make));  \
        FAILS(!(make), ENOMEM);                                     \
        for (int i = 0; i < (limit); i++) CHECK(!destroy(made[i])); \
    } while (0)

CASE(advertised_limits_can_be_reached) {
    open_device();
    struct ibv_device_attr most;
    struct ibv_cq *cq;
    CHECK(!ibv_query_device(context, &most));
    REACH(most.max_pd - 1, ibv_alloc_pd(context), ibv_dealloc_pd);
    REACH(most.max_mr, ibv_reg_mr(pd, &most, 8, 0), ibv_dereg_mr);
    REACH(most.max_mw, ibv_alloc_mw(pd, IBV_MW_TYPE_1), ibv_dealloc_mw);
    REACH(most.max_cq, ibv_create_cq(context, 1, NULL, NULL, 0), ibv_destroy_cq);
    struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.sgid_index = 1};
    CHECK(!ibv_query_gid(context, 1, 1, &path.grh.dgid));
    REACH(most.max_ah, ibv_create_ah(pd, &path), ibv_destroy_ah);
    struct ibv_srq_init_attr srq = {.attr = {1, 1}};
    REACH(most.max_srq, ibv_create_srq(pd, &srq), ibv_destroy_srq);
    srq.attr = (struct ibv_srq_attr){most.max_srq_wr, most.max_srq_sge};
    CHECK(ibv_create_srq(pd, &srq));
    FAILS(!ibv_create_cq(context, most.max_cqe + 1, NULL, NULL, 0), EINVAL);
    CHECK(cq = ibv_create_cq(context, most.max_cqe, NULL, NULL, context->num_comp_vectors - 1));
    struct ibv_qp_init_attr qp = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    REACH(most.max_qp, ibv_create_qp(pd, &qp), ibv_destroy_qp);
    qp.cap = (struct ibv_qp_cap){most.max_qp_wr, most.max_qp_wr, most.max_sge, most.max_sge};
    CHECK(ibv_create_qp(pd, &qp));
    qp.cap.max_send_wr++;
    FAILS(!ibv_create_qp(pd, &qp), EINVAL);

    /* Closing a context gives back what it still had. */
    CHECK(!ibv_close_device(context));
    open_device();
    REACH(most.max_cq, ibv_create_cq(context, 1, NULL, NULL, 0), ibv_destroy_cq);
}

CASE(advertised_groups_can_be_joined) {
    open_device();
    struct ibv_device_attr most;
    struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_qp *qp = ibv_create_qp(pd, &init);
    union ibv_gid group = {.raw = {[10] = 0xff, 0xff, 239, 1}};
    CHECK(!ibv_query_device(context, &most));
    for (int i = 0; i <= most.max_mcast_grp; i++) {
        group.raw[14] = i >> 8, group.raw[15] = i;
        CHECK(ibv_attach_mcast(qp, &group, 0) == (i < most.max_mcast_grp ? 0 : ENOMEM));
    }
    CHECK(ibv_destroy_qp(qp) == EBUSY && !ibv_close_device(context));

    open_device();
    init.send_cq = init.recv_cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    for (int i = 0; i < most.max_mcast_qp_attach; i++) CHECK(!ibv_attach_mcast(ibv_create_qp(pd, &init), &group, 0));
}

CASE(every_qp_can_be_connected_with_all_of_its_reads) {
    struct rdma_event_channel *server = rdma_create_event_channel(), *client = rdma_create_event_channel();
    struct rdma_cm_id *listening = listener(server);
    struct ibv_device_attr most;
    CHECK(!ibv_query_device(listening->verbs, &most));
    struct ibv_cq *cq = ibv_create_cq(listening->verbs, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct rdma_conn_param terms = {.responder_resources = most.max_qp_rd_atom,
                                    .initiator_depth = most.max_qp_init_rd_atom};
    for (int i = 0; i < most.max_qp / 2; i++) {
        struct rdma_cm_id *active = routed(client, rdma_get_src_port(listening)), *passive;
        CHECK(!rdma_create_qp(active, NULL, &init) && !rdma_connect(active, &terms));
        passive = expect(server, RDMA_CM_EVENT_CONNECT_REQUEST).id;
        CHECK(!rdma_create_qp(passive, NULL, &init) && !rdma_accept(passive, &terms));
        struct rdma_conn_param agreed = expect(client, RDMA_CM_EVENT_ESTABLISHED).param.conn;
        CHECK(agreed.initiator_depth == terms.initiator_depth && agreed.qp_num == passive->qp->qp_num);
        CHECK(expect(server, RDMA_CM_EVENT_ESTABLISHED).param.conn.responder_resources == most.max_qp_rd_atom);
    }
}
