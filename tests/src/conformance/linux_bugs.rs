//! Where Linux's Soft-RoCE departs from the specification. docs/conformance.md has the same table.

macro_rules! linux_bugs {
    ($($name:ident: $reason:literal,)*) => {
        /// A fault of Soft-RoCE that a case meets. See [`End::shows`](super::End::shows).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum LinuxBug {
            $(#[doc = $reason] $name,)*
        }

        impl LinuxBug {
            /// Every bug, with what goes wrong and why.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $reason),)*];
        }
    };
}

linux_bugs! {
    EarlyAlignmentCheck: "An atomic at a misaligned address is refused when it is posted, though \
        that is for the responder to judge. The user-space driver's `validate_send_wr` checks \
        it.",
    EarlyDrain: "A send that is waiting to be sent again counts as not started, so the queue \
        drains without it. `req_retry` marks it as newly posted.",
    EndlessDrain: "An idle send queue that has gone round once never finishes draining. \
        `req_check_sq_drain_done` reads the state of an old request in the next free slot.",
    FatalInvalidation: "Invalidating a window that is not bound makes `rxe_do_invalidate_mw` \
        follow a null pointer, so the provider refuses to post it.",
    HeldSends: "Sends that were posted in `Sqd` wait for the next post after the return to \
        `Rts`. `rxe_qp_from_attr` does not start the send task.",
    LostLocalError: "A send with a bad local key or range, or a bind that fails, completes as \
        `Flushed`. `rxe_requester` fails the QP, and `flush_send_wqe` then ignores the request's \
        own status.",
    NakAfterRnr: "The packets behind one that got an RNR NAK draw a sequence NAK, which uses up \
        a retry. The RNR NAK does not set `sent_psn_nak`.",
    NoCommEstablished: "The first packet for a QP in `Rtr` raises no event. The driver never \
        raises `IB_EVENT_COMM_EST`.",
    NoUcInvalidation: "A UC QP binds a type 2 window but fails a request to invalidate it. \
        `rxe_wr_opcode_info` lists that operation only for RC.",
    QpOutlivesCq: "A QP whose send CQ overflows gets no `QpFatal`. `do_complete` ignores the \
        failure of `rxe_cq_post`.",
    RouteHopLimit: "A unicast path gets the hop limit of Linux's route in place of its own. \
        `ib_resolve_unicast_gid_dmac`, in `drivers/infiniband/core`, overwrites it.",
    SilentResponder: "A responder that refuses a request fails its QP with no event. The driver \
        never raises `IB_EVENT_QP_ACCESS_ERR` or `IB_EVENT_QP_REQ_ERR`.",
    UnboundedWindow: "A window opens all of its region, whatever part it is bound to. \
        `check_rkey` checks an address only against the region.",
    UnsolicitedFailure: "A failed send does not notify a CQ that is armed for solicited \
        completions. `do_complete` posts every completion as unsolicited.",
    VagueReceiveError: "A receive that is too short or not writable completes as \
        `LocalOperationError` and fails its QP, even a UC one, and an RC sender gets \
        `RemoteOperationError`. `send_data_in` takes both for a malformed request.",
    WrongSrqPd: "A receive of an SRQ fails on a QP of another PD. `send_data_in` checks its \
        memory against the QP's PD.",
}
