//! Requests that the responder refuses: what both ends report, and that no memory changes.

use super::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Verb {
    Write,
    Read,
    Atomic,
}

impl Verb {
    /// All that a peer can be allowed, except this.
    fn all_else(self) -> Access {
        Access::REMOTE.difference(match self {
            Self::Write => Access::REMOTE_WRITE,
            Self::Read => Access::REMOTE_READ,
            Self::Atomic => Access::REMOTE_ATOMIC,
        })
    }
}

/// Runs `check` for each verb that the ends have, and resets both QPs in between.
fn for_each_verb(a: &mut End, b: &mut End, mut check: impl FnMut(&mut End, &mut End, Verb)) {
    let atomic = needs_atomics(a, b).is_ok().then_some(Verb::Atomic);
    for verb in [Verb::Write, Verb::Read].into_iter().chain(atomic) {
        check(a, b, verb);
        reset(a, b);
    }
}

/// Checks that `verb` on `len` bytes (8 for an atomic) `at` a place near `memory` fails with
/// `status`, that both QPs then flush, and that no byte of either end changes.
#[track_caller]
fn assert_fails(
    (a, b): (&mut End, &mut End),
    (verb, at, len): (Verb, RemoteAddr, usize),
    memory: &Exposed,
    status: Status,
) {
    let (before, ours) = (contents(memory), pattern(if let Verb::Atomic = verb { 8 } else { len }));
    let local = a.buffer(&ours);
    b.await_message(8);
    a.post(match verb {
        Verb::Write => Request::write(local, at),
        Verb::Read => Request::read(local, at),
        Verb::Atomic => Request::fetch_add(local, at, 1),
    });
    a.post(Request::send(Inline(b"too late")));

    let failed = a.next(b);
    assert_eq!((failed.status(), failed.byte_len()), (status, 0), "{verb:?}");
    assert_bytes(&failed.bytes(), &ours);
    a.ends_with(b, Flushed);
    assert_eq!((a.state(), a.take_event()), (QpState::Error, None));

    let is_access = status == RemoteAccessError;
    b.breaks_with(a, if is_access { EventKind::QpAccessError } else { EventKind::QpRequestError });
    assert_bytes(&b.ends_with(a, Flushed).bytes(), &blank(8));
    assert_bytes(&contents(memory), &before);
}

/// Checks that each verb on 8 bytes of a 64-byte region fails at the place that `aim` picks.
#[track_caller]
fn assert_out_of_reach(a: &mut End, b: &mut End, aim: impl Fn(u64, Rkey) -> RemoteAddr) {
    for_each_verb(a, b, |a, b, verb| {
        connect(a, b);
        let memory = b.exposed(&pattern(64), Access::REMOTE);
        let at = aim(memory.remote().address(), memory.remote().rkey());
        assert_fails((a, b), (verb, at, 8), &memory, RemoteAccessError);
    });
}

define_cases!(
    fn a_key_that_is_one_bit_off(a: &mut End, b: &mut End) {
        for bit in [1, 1 << 30] {
            assert_out_of_reach(a, b, |start, key| {
                RemoteAddr::new(start, Rkey::new(key.get() ^ bit))
            });
        }
    }

    fn a_place_before_the_region(a: &mut End, b: &mut End) {
        assert_out_of_reach(a, b, |start, key| RemoteAddr::new(start - 8, key));
    }

    fn a_place_after_the_region(a: &mut End, b: &mut End) {
        assert_out_of_reach(a, b, |start, key| RemoteAddr::new(start + 64, key));
    }

    fn a_place_whose_end_wraps_past_the_last_address(a: &mut End, b: &mut End) {
        assert_out_of_reach(a, b, |_, key| RemoteAddr::new(u64::MAX - 7, key));
    }

    fn a_request_whose_last_byte_is_outside(a: &mut End, b: &mut End) {
        for_each_verb(a, b, |a, b, verb| {
            let len = 3 * connect(a, b);
            let memory = b.exposed(&pattern(len - 1), Access::REMOTE);
            let offset = if let Verb::Atomic = verb { len as u64 - 8 } else { 0 };
            let at = memory.remote().offset(offset);
            assert_fails((a, b), (verb, at, len), &memory, RemoteAccessError);
        });
    }

    fn a_region_that_allows_all_else(a: &mut End, b: &mut End) {
        for_each_verb(a, b, |a, b, verb| {
            connect(a, b);
            let memory = b.exposed(&pattern(64), verb.all_else());
            assert_fails((a, b), (verb, memory.remote(), 8), &memory, RemoteAccessError);
        });
    }

    fn a_region_of_another_pd(a: &mut End, b: &mut End) {
        b.pd = b.device.create_pd()?;
        let memory = b.exposed(&pattern(64), Access::REMOTE);
        b.pd = b.device.qp_config(b.qp)?.pd();
        for_each_verb(a, b, |a, b, verb| {
            connect(a, b);
            assert_fails((a, b), (verb, memory.remote(), 8), &memory, RemoteAccessError);
        });
    }

    fn a_qp_that_allows_all_else(a: &mut End, b: &mut End) {
        for_each_verb(a, b, |a, b, verb| {
            connect_with(a, b, Terms { access: verb.all_else(), ..Terms::DEFAULT });
            let memory = b.exposed(&pattern(64), Access::REMOTE);
            assert_fails((a, b), (verb, memory.remote(), 8), &memory, RemoteInvalidRequest);
        });
    }

    fn a_receive_that_is_one_byte_too_small(a: &mut End, b: &mut End) {
        for packets in [0, 3] {
            let len = packets * connect(a, b) + 10;
            let (message, mut room) = (a.buffer(&pattern(len + 1)), b.buffer(&blank(len + 8)));
            room.set_range(..len)?;
            b.post_recv(room, 0);
            b.await_message(len + 1);
            a.post(Request::send(message));

            let (sent, mut received, vague) = (a.next(b), b.next(a), LinuxBug::VagueReceiveError);
            b.assert_status(sent.status(), RemoteInvalidRequest, (vague, RemoteOperationError));
            b.assert_status(received.status(), LocalLengthError, (vague, LocalOperationError));
            assert!(!sent.is_withheld());
            let mut room = received.take_buffer().unwrap();
            room.set_range(len..)?;
            assert_bytes(&room, &blank(8));
            assert_bytes(&b.ends_with(a, Flushed).bytes(), &blank(len + 1));
            // The receive has told of the failure, so no event does.
            assert_eq!(
                (a.state(), b.state(), b.take_event()),
                (QpState::Error, QpState::Error, None)
            );
            reset(a, b);
        }
    }

    fn a_failure_leaves_the_other_qps_working(a: &mut End, b: &mut End) {
        connect(a, b);
        let healthy = (a.qp, b.qp);
        (a.qp, b.qp) =
            (a.device.create_qp(&a.config(SIZES))?, b.device.create_qp(&b.config(SIZES))?);
        connect(a, b);
        let memory = b.exposed(&pattern(8), Access::REMOTE_READ);
        assert_fails((a, b), (Verb::Write, memory.remote(), 8), &memory, RemoteAccessError);
        (a.qp, b.qp) = healthy;
        a.reaches(b);
        b.reaches(a);
    }
);
