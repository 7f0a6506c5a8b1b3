//! Peers that have no receive posted, or do not answer.

use super::prelude::*;

/// Gives up on a silent peer within a tenth of a second.
const IMPATIENT: Terms =
    Terms { ack_timeout: AckTimeout::new(12), retry_count: 2, ..Terms::DEFAULT };

/// Checks that a send of some full packets waits for a receive, and uses no timeout's retries.
fn wait_for_a_receive(a: &mut End, b: &mut End, packets: usize) -> Outcome {
    needs(b, Capabilities::RNR_NAK)?;
    // Far more than seven retries fit in the wait.
    let terms = Terms { rnr_delay: RnrDelay::DEFAULT, retry_count: 0, ..Terms::DEFAULT };
    let bytes = pattern(packets * connect_with(a, b, terms));
    let message = a.buffer(&bytes);
    a.post(Request::send(message));
    linger(a, b);
    let early = a.device.poll_cq(a.cq)?.map(|done| done.status());
    b.await_message(bytes.len());
    b.await_message(bytes.len());
    let status = early.unwrap_or_else(|| a.next(b).status());
    if b.shows(LinuxBug::NakAfterRnr, packets > 1 && status == RetryExceeded) {
        b.modify(QpAttr::to(QpState::Error));
        (0..2).for_each(|_| _ = b.next(a));
        return Ok(());
    }
    assert_eq!((early, status), (None, Success));
    assert_bytes(&b.message(a), &bytes);
    b.stays_quiet(a);
    Ok(())
}

define_cases!(
    fn a_send_waits_for_a_receive(a: &mut End, b: &mut End) {
        wait_for_a_receive(a, b, 1)?;
    }

    fn a_long_send_waits_for_a_receive(a: &mut End, b: &mut End) {
        wait_for_a_receive(a, b, 3)?;
    }

    fn a_write_with_immediate_data_waits_for_a_receive(a: &mut End, b: &mut End) {
        needs(b, Capabilities::RNR_NAK)?;
        let bytes = pattern(3 * connect(a, b));
        let (target, source) = (b.exposed(&blank(bytes.len()), Access::REMOTE), a.buffer(&bytes));
        a.post(Request::write(source, target.remote()).with_immediate(7));
        a.stays_quiet(b);
        b.post_recv((), 0);
        let notice = b.done(a);
        assert_eq!((notice.immediate(), notice.byte_len()), (Some(7), bytes.len()));
        assert_bytes(&contents(&target), &bytes);
        a.done(b);
    }

    fn requests_behind_a_waiting_send_wait_too(a: &mut End, b: &mut End) {
        needs(b, Capabilities::RNR_NAK)?;
        connect(a, b);
        let target = b.exposed(&blank(4), Access::REMOTE_WRITE);
        a.post(Request::send(()));
        a.post(Request::write(Inline(b"next"), target.remote()));
        a.stays_quiet(b);
        assert_bytes(&contents(&target), &blank(4));
        b.post_recv((), 0);
        b.done(a);
        (0..2).for_each(|_| _ = a.done(b));
        assert_eq!(contents(&target), b"next");
    }

    fn rnr_retries_run_out_and_only_the_sender_fails(a: &mut End, b: &mut End) {
        needs(b, Capabilities::RNR_NAK)?;
        for rnr_retry in [0, 6] {
            connect_with(a, b, Terms { rnr_retry, ..Terms::DEFAULT });
            let message = a.buffer(b"unheard");
            a.post(Request::send(message));
            a.post(Request::send(()));
            assert_eq!(a.ends_with(b, RnrRetryExceeded).bytes(), b"unheard");
            a.ends_with(b, Flushed);
            assert_eq!((a.state(), b.state()), (QpState::Error, QpState::Rts));
            reset(a, b);
        }
    }

    fn retries_run_out_when_the_peer_is_gone(a: &mut End, b: &mut End) {
        connect_with(a, b, IMPATIENT);
        b.device.destroy_qp(b.qp)?;
        let message = a.buffer(b"unheard");
        a.await_message(8);
        a.post(Request::send(message));
        assert_eq!(a.ends_with(b, RetryExceeded).bytes(), b"unheard");
        assert_eq!(a.ends_with(b, Flushed).opcode(), Opcode::Recv);
        assert_eq!(a.state(), QpState::Error);
    }

    fn a_qp_that_has_stopped_answers_nothing(a: &mut End, b: &mut End) {
        let memory = b.exposed(b"safe", Access::REMOTE);
        for state in [QpState::Error, QpState::Reset] {
            connect_with(a, b, IMPATIENT);
            b.modify(QpAttr::to(state));
            let room = a.buffer(&blank(4));
            a.post(Request::read(room, memory.remote()));
            a.post(Request::write(Inline(b"oops"), memory.remote()));
            assert_bytes(&a.ends_with(b, RetryExceeded).bytes(), &blank(4));
            a.ends_with(b, Flushed);
            assert_eq!(contents(&memory), b"safe");
            reset(a, b);
        }
    }

    fn a_peer_that_gets_ready_late_is_reached_by_a_retry(a: &mut End, b: &mut End) {
        let psn = Psn::new(7);
        connect_with(
            a,
            b,
            Terms { psn: Some(psn), ack_timeout: AckTimeout::new(17), ..Terms::DEFAULT },
        );
        b.modify(QpAttr::to(QpState::Reset));
        b.init();
        b.await_message(5);
        a.post(Request::send(Inline(b"again")));
        b.stays_quiet(a);
        b.modify(QpAttr::ready_to_receive(b.path_to(a), Mtu::B256, a.device.qpn(a.qp)?, psn));
        b.modify(QpAttr::ready_to_send(psn));
        assert_eq!(b.message(a), b"again");
        a.done(b);
        // The retry may have come between the two changes.
        assert!(matches!(b.take_event(), None | Some(EventKind::CommEstablished(_))));
    }
);
