//! The QP state machine, and what a query gives back.

use QpState::{Error, Init, Reset, Rtr, Rts, Sqd};

use super::prelude::*;

/// The states that a program can ask for, each of which can follow the one before.
const STATES: [QpState; 6] = [Reset, Init, Rtr, Rts, Sqd, Error];

/// The change that leads to `state` from the one before it.
fn step(a: &End, b: &End, state: QpState) -> QpAttr {
    let peer = b.device.qpn(b.qp).unwrap();
    match state {
        Init => QpAttr::init(a.port),
        Rtr => QpAttr::ready_to_receive(a.path_to(b), Mtu::B512, peer, Psn::new(0x12_3456)),
        Rts => QpAttr::ready_to_send(Psn::new(0x65_4321)),
        _ => QpAttr::to(state),
    }
}

#[track_caller]
fn go_to(a: &mut End, b: &mut End, goal: QpState) {
    for state in STATES.into_iter().filter(|&state| state != Sqd || goal == Sqd) {
        a.modify(step(a, b, state));
        if state == goal {
            break;
        }
    }
    // Even an idle queue takes a moment to drain.
    let has_settled = |a: &End| !a.device.query_qp(a.qp).unwrap().is_draining();
    until(a, b, "the drain", |a, _| has_settled(a).then_some(()));
    assert_eq!(a.state(), goal);
}

define_cases!(
    fn a_new_qp_is_in_reset(a: &mut End, _: &mut End) {
        assert_eq!(a.state(), Reset);
    }

    fn exactly_the_transitions_of_the_table_exist(a: &mut End, b: &mut End) {
        let can_drain = a.attr.capabilities().contains(Capabilities::DRAIN);
        let states = STATES.into_iter().filter(|&from| from != Sqd || can_drain);
        for (from, to) in states.flat_map(|from| STATES.map(|to| (from, to))) {
            go_to(a, b, from);
            let (exists, change) = match (from, to) {
                (Rts | Sqd, Rts) | (Sqd, Sqd) => (true, QpAttr::to(to)),
                (_, Reset | Error)
                | (Reset | Init, Init)
                | (Init, Rtr)
                | (Rtr, Rts)
                | (Rts, Sqd) => (true, step(a, b, to)),
                _ => (false, step(a, b, to)),
            };
            let outcome = a.device.modify_qp(a.qp, &change).map_err(|error| error.status());
            let expected = match exists {
                true if to == Sqd && !can_drain => (Err(NotSupported), from),
                true => (Ok(()), to),
                false => (Err(InvalidState), from),
            };
            assert_eq!((outcome, a.state()), expected, "from {from:?} to {to:?}");
        }
    }

    fn each_required_attribute_is_required(a: &mut End, b: &mut End) {
        for state in [Init, Rtr, Rts] {
            let (before, change) = (a.state(), step(a, b, state));
            for field in change.mask().difference(QpMask::STATE) {
                let lacking = change.with_mask(change.mask().difference(field));
                refused(a.device.modify_qp(a.qp, &lacking), InvalidParameterMix);
            }
            let stray = change.with_qkey(Qkey::new(1));
            refused(a.device.modify_qp(a.qp, &stray), InvalidParameterMix);
            assert_eq!(a.state(), before);
            a.modify(change);
        }
    }

    fn a_value_out_of_range_changes_nothing(a: &mut End, b: &mut End) {
        let [init, rtr, rts] = [Init, Rtr, Rts].map(|state| step(a, b, state));
        let pkeys = a.device.query_port(a.port)?.pkey_table_len();
        let wrong = [
            [init.with_port(Port::new(0)), init.with_pkey_index(pkeys)],
            [rtr.with_rnr_delay(RnrDelay::new(32)), rtr.with_destination_qpn(Qpn::new(1 << 24))],
            [rts.with_retry_count(8), rts.with_ack_timeout(AckTimeout::new(32))],
        ];
        for (right, wrong) in [init, rtr, rts].into_iter().zip(wrong) {
            let before = a.device.query_qp(a.qp)?;
            for change in wrong {
                refused(a.device.modify_qp(a.qp, &change), InvalidParameter);
            }
            assert_eq!(a.device.query_qp(a.qp)?, before);
            a.modify(right);
        }
    }

    fn a_path_is_global_and_starts_at_a_gid_of_the_port(a: &mut End, b: &mut End) {
        let (rtr, path) = (step(a, b, Rtr), a.path_to(b));
        let foreign = Gid::from_ip([203, 0, 113, 9].into());
        a.init();
        refused(
            a.device.modify_qp(a.qp, &rtr.with_path(path.with_global(false))),
            InvalidParameter,
        );
        let path = path.with_grh(Grh::new(foreign, b.ip.into()));
        refused(a.device.modify_qp(a.qp, &rtr.with_path(path)), InvalidAddress);
    }

    fn a_query_gives_what_was_set(a: &mut End, b: &mut End) {
        let grh = a.path_to(b).grh().with_hop_limit(9).with_traffic_class(0x68);
        let (access, delay, timeout) = (Access::REMOTE_READ, RnrDelay::new(5), AckTimeout::new(16));
        a.modify(step(a, b, Init).with_access(access));
        let rtr = step(a, b, Rtr).with_path(a.path_to(b).with_grh(grh));
        a.modify(rtr.with_rnr_delay(delay).with_responder_resources(2));
        let rts = step(a, b, Rts).with_ack_timeout(timeout).with_initiator_depth(4);
        a.modify(rts.with_retry_count(3).with_rnr_retry(6));

        let attr = a.device.query_qp(a.qp)?;
        assert_eq!((attr.state(), attr.port(), attr.pkey_index()), (Rts, a.port, 0));
        assert_eq!((attr.access(), attr.path_mtu()), (access, Some(Mtu::B512)));
        assert_eq!((attr.path().grh(), attr.path().port()), (grh, a.port));
        assert_eq!(attr.destination_qpn(), b.device.qpn(b.qp)?);
        assert_eq!((attr.recv_psn(), attr.send_psn()), (rtr.recv_psn(), rts.send_psn()));
        assert_eq!((attr.rnr_delay(), attr.ack_timeout()), (delay, timeout));
        assert_eq!((attr.retry_count(), attr.rnr_retry()), (3, 6));
        assert_eq!((attr.responder_resources(), attr.initiator_depth()), (2, 4));
    }

    fn a_running_qp_takes_new_access_and_a_new_rnr_delay(a: &mut End, b: &mut End) {
        connect_with(a, b, Terms { access: Access::empty(), ..Terms::DEFAULT });
        b.modify(QpAttr::ZERO.with_access(Access::REMOTE_WRITE).with_rnr_delay(RnrDelay::new(3)));
        let attr = b.device.query_qp(b.qp)?;
        assert_eq!((attr.state(), attr.rnr_delay()), (Rts, RnrDelay::new(3)));
        let target = b.exposed(&blank(4), Access::REMOTE_WRITE);
        a.perform(b, Request::write(Inline(b"open"), target.remote()));
        assert_eq!(contents(&target), b"open");
    }

    fn a_change_can_name_the_state_that_it_expects(a: &mut End, b: &mut End) {
        needs(a, Capabilities::CURRENT_QP_STATE)?;
        go_to(a, b, Rtr);
        let rts = step(a, b, Rts);
        refused(a.device.modify_qp(a.qp, &rts.with_current_state(Sqd)), InvalidState);
        a.modify(rts.with_current_state(Rtr));
    }

    fn receives_need_init_and_sends_need_rts(a: &mut End, b: &mut End) {
        refused(a.device.post_recv(a.qp, (), 0), InvalidState);
        for state in [Init, Rtr, Rts] {
            refused(a.device.post_send(a.qp, Request::send(())), InvalidState);
            a.modify(step(a, b, state));
            a.post_recv((), 0);
        }
    }

    fn a_qp_in_rtr_answers_and_says_that_it_has_heard(a: &mut End, b: &mut End) {
        go_to(a, b, Rts);
        b.init();
        b.modify(step(b, a, Rtr).with_recv_psn(step(a, b, Rts).send_psn()));
        a.reaches(b);
        assert_eq!(b.state(), Rtr);
        b.raises(a, EventKind::CommEstablished, LinuxBug::NoCommEstablished);
    }

    fn a_drained_qp_holds_its_sends_and_still_receives(a: &mut End, b: &mut End) {
        needs(a, Capabilities::DRAIN)?;
        connect(a, b);
        a.modify(QpAttr::to(Sqd));
        b.await_message(4);
        a.post(Request::send(Inline(b"held")));
        b.stays_quiet(a);
        a.await_message(4);
        b.perform(a, Request::send(Inline(b"free")));
        assert_eq!(a.message(b), b"free");
        a.modify(QpAttr::to(Rts));
        linger(a, b);
        let early = a.device.poll_cq(a.cq)?;
        if a.shows(LinuxBug::HeldSends, early.is_none()) {
            a.perform(b, Request::write((), RemoteAddr::new(0, Rkey::new(0))));
        }
        assert_eq!(early.map_or_else(|| a.next(b).status(), |done| done.status()), Success);
        assert_eq!(b.message(a), b"held");
    }
);
