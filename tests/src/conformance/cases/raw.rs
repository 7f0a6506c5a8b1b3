//! The raw layer: the caller's own memory, keys and lists.

use bareverbs::raw::*;

use super::prelude::*;
use crate::conformance::harness::raw::*;

/// Checks that a send of `list` fails here, and that nothing reaches the peer.
#[track_caller]
fn assert_unsendable(a: &mut End, b: &mut End, list: &[Sge]) {
    b.await_message(64);
    post(a, &[unsignalled(send(1, list)), send(2, &[])]).unwrap();
    let status = next(a, b, 1).status();
    a.assert_status(status, LocalProtectionError, (LinuxBug::LostLocalError, Flushed));
    expect(a, b, 2, Flushed);
    assert_eq!(a.state(), QpState::Error);
    b.stays_quiet(a);
}

define_cases!(
    fn completions_carry_the_callers_words(a: &mut End, b: &mut End) {
        make_raw(a, 4, |config| config.with_context(0xa));
        make_raw(b, 4, |config| config.with_context(0xb));
        connect(a, b);
        let message = Region::new(a, b"hello", Access::empty())?;
        let room = Region::new(b, &blank(9), Access::LOCAL_WRITE)?;
        post_recv(b, &[RecvRequest::new(u64::MAX, &room.part(2, 7))])?;
        post(a, &[send(1 << 63, &message.part(0, 5)).with_immediate(Some(0x0102_0304))])?;

        let sent = expect(a, b, 1 << 63, Success);
        assert_eq!((sent.opcode(), sent.qp_context()), (Opcode::Send, 0xa));
        let received = expect(b, a, u64::MAX, Success);
        assert_eq!((received.opcode(), received.qp_context()), (Opcode::Recv, 0xb));
        assert_eq!((received.byte_len(), received.immediate()), (5, 0x0102_0304));
        assert!(received.flags().contains(CompletionFlags::IMMEDIATE));
        assert_bytes(&room.contents(), &framed(b"hello", 2));
    }

    fn a_list_writes_and_reads_raw_memory(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let ours = Region::new(a, b"data....", Access::LOCAL_WRITE)?;
        let theirs = Region::new(b, &blank(4), Access::LOCAL_WRITE | Access::REMOTE)?;
        let (from, into, at) = (ours.part(0, 4), ours.part(4, 4), theirs.remote());
        let write = SendRequest::new(1, Operation::Write(at), Payload::Segments(&from));
        post(a, &[write, SendRequest::new(2, Operation::Read(at), Payload::Segments(&into))])?;
        assert_eq!(expect(a, b, 1, Success).opcode(), Opcode::Write);
        let read = expect(a, b, 2, Success);
        assert_eq!((read.opcode(), read.byte_len()), (Opcode::Read, 4));
        assert_eq!((ours.contents(), theirs.contents()), (b"datadata".into(), b"data".into()));
    }

    /// Providers have a short way for such lists, and take them several requests at a time.
    fn lists_of_requests_with_one_segment_wrap_round_the_queue(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let ours = Region::new(a, &Vec::from_iter(1..=70), Access::LOCAL_WRITE)?;
        let theirs = Region::new(b, &blank(70), Access::LOCAL_WRITE | Access::REMOTE)?;
        let parts = Vec::from_iter((0..70).map(|at| ours.part(at, 1)));
        let write = |at: u64| {
            let to = RemoteAddr::new(theirs.remote().address() + at, theirs.remote().rkey());
            SendRequest::new(
                at,
                Operation::Write(to),
                Payload::Segments(&parts[usize::try_from(at).unwrap()]),
            )
        };
        for range in [0..19, 19..20, 20..62, 62..70] {
            post(a, &Vec::from_iter(range.clone().map(write)))?;
            let mut done = Vec::new();
            until(a, b, "a list's completions", |a, _| {
                let mut burst = [WorkCompletion::ZERO; 24];
                let count = a.device.raw().poll_cq(a.cq, &mut burst).unwrap();
                done.extend(burst[..count].iter().map(|it| (it.wr_id(), it.status(), it.opcode())));
                (done.len() >= range.clone().count()).then_some(())
            });
            assert_eq!(done, Vec::from_iter(range.map(|at| (at, Success, Opcode::Write))));
        }
        assert_eq!(theirs.contents(), ours.contents());
    }

    fn a_bad_request_with_one_segment_ends_its_list(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let ours = Region::new(a, b"x", Access::empty())?;
        let theirs = Region::new(b, &blank(1), Access::LOCAL_WRITE | Access::REMOTE)?;
        let (byte, too_long) = (ours.part(0, 1), ours.part(0, (1 << 31) + 1));
        let write = |wr_id, list| {
            SendRequest::new(wr_id, Operation::Write(theirs.remote()), Payload::Segments(list))
        };
        let unknown = SendFlags::from_bits_retain(0x80);
        for bad in [write(1, &too_long), write(1, &byte).with_flags(unknown)] {
            let list = [write(0, &byte), bad, write(2, &byte)];
            assert_eq!(refused(post(a, &list), InvalidParameter), 1);
            expect(a, b, 0, Success);
        }
        linger(a, b);
        assert_eq!(take(a), None);
    }

    fn unsignalled_requests_run_and_free_their_room_without_completing(a: &mut End, b: &mut End) {
        make_raw(a, 1, |config| config.with_sizes(QpSizes::new(4, 1)));
        connect(a, b);
        for round in 0..5 {
            (0..4).for_each(|_| b.post_recv((), 0));
            let quiet = unsignalled(send(99, &[]));
            post(a, &[quiet, quiet, quiet, send(round, &[])])?;
            expect(a, b, round, Success);
            (0..4).for_each(|_| _ = b.done(a));
        }
        assert_eq!(take(a), None);
    }

    fn a_qp_that_signals_all_completes_unsignalled_requests(a: &mut End, b: &mut End) {
        make_raw(a, 4, |config| config.with_signal_all(true));
        connect(a, b);
        b.post_recv((), 0);
        post(a, &[unsignalled(send(1, &[]))])?;
        expect(a, b, 1, Success);
        b.done(a);
    }

    fn a_list_of_sends_names_the_request_that_was_refused(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let too_many = [Region::new(a, b"x", Access::empty())?.part(0, 1)[0]; 5];
        (0..4).for_each(|_| b.post_recv((), 0));
        let list = [send(0, &[]), send(1, &[]), send(2, &too_many), send(3, &[])];
        assert_eq!(refused(post(a, &list), DataOverrun), 2);
        for wr_id in 0..2 {
            expect(a, b, wr_id, Success);
            b.done(a);
        }
        b.stays_quiet(a);
        assert_eq!(take(a), None);
    }

    /// A device may round a queue's depth up, so the place is only bounded.
    fn a_list_that_overfills_a_queue_is_posted_up_to_the_place_named(a: &mut End, b: &mut End) {
        make_raw(a, 256, |config| config.with_sizes(QpSizes::new(5, 5)));
        connect(a, b);
        let receives: Vec<_> = (0..100).map(|wr_id| RecvRequest::new(wr_id, &[])).collect();
        let byte = Region::new(a, b"x", Access::empty())?.part(0, 1);
        let sends: Vec<_> = (100..200).map(|wr_id| send(wr_id, &byte)).collect();
        let receives = refused(post_recv(a, &receives), NoMoreEntries) as u64;
        let sends = refused(post(a, &sends), NoMoreEntries) as u64;
        assert!(receives >= 5 && sends >= 5);

        a.modify(QpAttr::to(QpState::Error));
        let posted: Vec<_> = (0..receives).chain(100..100 + sends).collect();
        let mut flushed: Vec<_> =
            posted.iter().map(|_| until(a, b, "a flush", |a, _| take(a))).collect();
        flushed.sort_by_key(|done| done.wr_id() >= 100);
        assert!(flushed.iter().all(|done| done.status() == Flushed));
        assert_eq!(flushed.iter().map(WorkCompletion::wr_id).collect::<Vec<_>>(), posted);
        linger(a, b);
        assert_eq!(take(a), None);
    }

    fn a_wrong_lkey_fails_a_send(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let [good] = Region::new(a, b"data", Access::empty())?.part(0, 4);
        assert_unsendable(a, b, &[Sge::new(good.address(), 4, Lkey::new(good.lkey().get() ^ 1))]);
    }

    fn a_segment_past_its_region_fails_a_send(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let region = Region::new(a, b"data", Access::empty())?;
        assert_unsendable(a, b, &region.part(1, 4));
    }

    fn a_deregistered_key_fails_a_send(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let region = Region::new(a, b"data", Access::empty())?;
        a.device.raw().deregister(region.mr)?;
        refused(a.device.raw().deregister(region.mr), InvalidHandle);
        assert_unsendable(a, b, &region.part(0, 4));
    }

    fn a_key_of_another_pd_fails_a_send(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        a.pd = a.device.create_pd()?;
        let region = Region::new(a, b"data", Access::empty())?;
        refused(a.device.destroy_pd(a.pd), Busy);
        assert_unsendable(a, b, &region.part(0, 4));
    }

    fn a_read_into_read_only_memory_fails(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        let (room, source) =
            (Region::new(a, b"ours", Access::empty())?, b.exposed(b"data", Access::REMOTE));
        let read = Operation::Read(source.remote());
        post(a, &[SendRequest::new(1, read, Payload::Segments(&room.part(0, 4)))])?;
        expect(a, b, 1, LocalProtectionError);
        assert_eq!((room.contents(), a.state()), (b"ours".into(), QpState::Error));
    }

    fn a_receive_into_read_only_memory_fails_both_ends(a: &mut End, b: &mut End) {
        connect_raw(b, a);
        let room = Region::new(b, b"ours", Access::empty())?;
        post_recv(b, &[RecvRequest::new(1, &room.part(0, 4))])?;
        a.post(Request::send(Inline(b"data")));
        a.ends_with(b, RemoteOperationError);
        let (status, vague) = (next(b, a, 1).status(), LinuxBug::VagueReceiveError);
        b.assert_status(status, LocalProtectionError, (vague, LocalOperationError));
        b.breaks(a);
        assert_eq!(room.contents(), b"ours");
    }

    fn peers_cannot_write_what_the_device_cannot(a: &mut End, _: &mut End) {
        for access in [Access::REMOTE_WRITE, Access::REMOTE_ATOMIC] {
            refused(Region::new(a, b"data", access).map(|region| region.mr), InvalidParameter);
        }
    }

    fn a_failed_qp_flushes_what_is_posted_later(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        a.modify(QpAttr::to(QpState::Error));
        post(a, &[unsignalled(send(1, &[]))])?;
        expect(a, b, 1, Flushed);
        post_recv(a, &[RecvRequest::new(2, &[])])?;
        expect(a, b, 2, Flushed);
    }

    fn a_reset_discards_requests(a: &mut End, b: &mut End) {
        connect_raw(a, b);
        post_recv(a, &[RecvRequest::new(1, &[])])?;
        reset(a, b);
        connect(a, b);
        post_recv(a, &[RecvRequest::new(2, &[])])?;
        b.perform(a, Request::send(()));
        expect(a, b, 2, Success);
    }

    fn a_cq_that_overflows_raises_an_event(a: &mut End, b: &mut End) {
        make_raw(a, 2, |config| config);
        connect(a, b);
        let nothing = Operation::Write(RemoteAddr::new(0, Rkey::new(0)));
        post(a, &[SendRequest::new(0, nothing, Payload::Segments(&[])); 64])?;
        assert_eq!(a.event(b), EventKind::CqError(a.cq));
        a.raises(b, EventKind::QpFatal, LinuxBug::QpOutlivesCq);
    }

    fn raw_and_safe_objects_do_not_mix(a: &mut End, b: &mut End) {
        let safe_cq = a.cq;
        connect_raw(a, b);
        refused(a.device.create_qp(&a.config(SIZES).with_recv_cq(safe_cq)), InvalidParameterMix);
        refused(a.device.post_send(a.qp, Request::send(())), InvalidParameterMix);
        refused(a.device.poll_cq(a.cq), InvalidParameterMix);
        refused(post(b, &[send(0, &[])]), InvalidParameterMix);
        refused(b.device.raw().poll_cq(b.cq, &mut []), InvalidParameterMix);
    }
);
