//! Requests that break a rule get a NAK, fail the QP, and leave memory as it was.

mod matrix;

use bareverbs::{Access, EventKind, Exposed, QpAttr, QpState, RemoteAddr, Rkey, Status};

use crate::packet::*;
use crate::script::{IN, MTU, Script};
use crate::support::{contents, pattern};

const LEN: usize = 2 * MTU;

/// A connected node with a receive, and `LEN` bytes that are open for `access`.
fn target(access: Access) -> (Script, Exposed) {
    let mut script = Script::connected();
    script.side.receive(4 * MTU);
    let memory = script.side.exposed(&pattern(LEN, 1), access);
    (script, memory)
}

/// A write, a read and both atomics, each on the 8 bytes `at`.
fn each_kind(at: RemoteAddr) -> [Packet; 4] {
    let old = u64::from_ne_bytes(pattern(8, 1).try_into().unwrap());
    [
        packet(WRITE_ONLY, IN).reth(at, 8).bytes(&[0; 8]),
        packet(READ, IN).reth(at, 8),
        packet(FETCH_ADD, IN).atomic(at, 1, 0),
        packet(COMPARE_SWAP, IN).atomic(at, 0, old),
    ]
}

/// The last of `requests` must get the NAK.
#[track_caller]
fn assert_refused(script: &mut Script, requests: &[Packet], syndrome: u8) {
    let nak = answer(syndrome, requests.last().unwrap().psn, 0);
    assert_eq!(script.say(requests.to_vec()), [nak], "{requests:x?}");
    let event =
        if syndrome == NAK_ACCESS { EventKind::QpAccessError } else { EventKind::QpRequestError };
    assert_eq!(script.side.events(), [event(script.side.qp)]);
    assert_eq!(script.side.statuses(), [Status::Flushed]);
    assert_eq!(
        (script.side.qp_state(), script.side.counters().dropped.violation),
        (QpState::Error, 1)
    );
}

/// Tries each kind of request at the place that `aim` gives.
#[track_caller]
fn assert_all_refused(syndrome: u8, aim: impl Fn(&mut Script, RemoteAddr) -> RemoteAddr) {
    for kind in 0..4 {
        let (mut script, memory) = target(Access::REMOTE);
        let at = aim(&mut script, memory.remote());
        assert_refused(&mut script, &each_kind(at)[kind..=kind], syndrome);
        assert_eq!(contents(&memory), pattern(LEN, 1));
    }
}

#[test]
fn a_wrong_key_opens_nothing() {
    for bit in [0, 5, 31] {
        assert_all_refused(NAK_ACCESS, |_, at| {
            RemoteAddr::new(at.address(), Rkey::new(at.rkey().get() ^ 1 << bit))
        });
    }
    assert_all_refused(NAK_ACCESS, |_, at| RemoteAddr::new(at.address(), Rkey::new(0)));
}

#[test]
fn a_key_opens_only_its_own_region() {
    assert_all_refused(NAK_ACCESS, |script, at| {
        RemoteAddr::new(at.address(), script.side.exposed(&[0; 8], Access::REMOTE).remote().rkey())
    });
}

#[test]
fn a_key_of_another_pd_opens_nothing() {
    assert_all_refused(NAK_ACCESS, |script, _| {
        script.side.pd = script.side.create_pd().unwrap();
        script.side.exposed(&[0; 8], Access::REMOTE).remote()
    });
}

#[test]
fn an_old_key_opens_nothing_after_a_revoke_or_a_deregistration() {
    assert_all_refused(NAK_ACCESS, |script, _| {
        let memory = script.side.exposed(&[0; 8], Access::REMOTE);
        let (old, buffer) = (memory.remote(), script.side.revoke(memory).unwrap());
        script.side.expose(buffer, Access::REMOTE).unwrap();
        old
    });
    assert_all_refused(NAK_ACCESS, |script, _| {
        let memory = script.side.exposed(&[0; 8], Access::REMOTE);
        let old = memory.remote();
        script.side.deregister(memory).unwrap().unwrap().leak();
        old
    });
}

#[test]
fn the_words_on_either_side_of_a_region_are_out_of_bounds() {
    assert_all_refused(NAK_ACCESS, |_, at| RemoteAddr::new(at.address() - 8, at.rkey()));
    assert_all_refused(NAK_ACCESS, |_, at| at.offset(LEN as u64));
}

#[test]
fn an_address_plus_length_that_wraps_is_an_access_error() {
    assert_all_refused(NAK_ACCESS, |_, at| RemoteAddr::new(u64::MAX - 7, at.rkey()));
    // Its end wraps to a number below the region's end.
    let (mut script, memory) = target(Access::REMOTE);
    let at = RemoteAddr::new(u64::MAX - 3, memory.remote().rkey());
    assert_refused(
        &mut script,
        &[packet(WRITE_FIRST, IN).reth(at, 512).bytes(&[0; MTU])],
        NAK_ACCESS,
    );
    assert_eq!(contents(&memory), pattern(LEN, 1));
}

#[test]
fn a_request_that_ends_one_byte_out_of_bounds_moves_no_byte() {
    for opcode in [WRITE_FIRST, READ] {
        let (mut script, memory) = target(Access::REMOTE);
        let payload = if opcode == READ { &[][..] } else { &[0; MTU] };
        let request = packet(opcode, IN).reth(memory.remote().offset(1), 512).bytes(payload);
        assert_refused(&mut script, &[request], NAK_ACCESS);
        assert_eq!(contents(&memory), pattern(LEN, 1));
    }
}

#[test]
fn each_kind_of_request_needs_its_own_access_from_region_and_qp() {
    let needs =
        [Access::REMOTE_WRITE, Access::REMOTE_READ, Access::REMOTE_ATOMIC, Access::REMOTE_ATOMIC];
    for (kind, needed) in needs.into_iter().enumerate() {
        let others = Access::REMOTE.difference(needed);
        for (region, qp, nak) in
            [(others, Access::REMOTE, NAK_ACCESS), (needed, others, NAK_INVALID)]
        {
            let (mut script, memory) = target(region);
            script.side.modify(&QpAttr::to(QpState::Rts).with_access(qp));
            assert_refused(&mut script, &each_kind(memory.remote())[kind..=kind], nak);
            assert_eq!(contents(&memory), pattern(LEN, 1));
        }
        let (mut script, memory) = target(needed);
        let answers = script.say([each_kind(memory.remote())[kind].clone()]);
        assert_eq!((answers.len(), answers[0].body[0]), (1, ACK));
    }
}

#[test]
fn a_revoke_stops_a_write_at_its_next_packet() {
    let (mut script, memory) = target(Access::REMOTE);
    script.say([packet(WRITE_FIRST, IN).reth(memory.remote(), 512).bytes(&[0; MTU])]);
    let buffer = script.side.revoke(memory).unwrap();
    assert_refused(&mut script, &[packet(WRITE_LAST, IN + 1).bytes(&[0; MTU])], NAK_ACCESS);
    assert_eq!(buffer[MTU..], pattern(LEN, 1)[MTU..]);
}

#[test]
fn a_revoke_stops_a_read_at_its_next_packet() {
    let mut script = Script::connected();
    let memory = script.side.exposed(&[1; 200 * MTU], Access::REMOTE_READ);
    script.inject(&script.frame(&packet(READ, IN).reth(memory.remote(), 51_200)));
    while script.side.counters().sent == 0 {
        assert!(script.fabric.step(&mut [&mut script.side.node]));
    }
    let sent = u32::try_from(script.side.counters().sent).unwrap();
    script.side.revoke(memory).unwrap().fill(2);
    assert_eq!(script.hear()[sent as usize..], [answer(NAK_ACCESS, IN + sent, 1)]);
    assert_eq!(script.side.events(), [EventKind::QpAccessError(script.side.qp)]);
}

#[test]
fn a_repeated_read_cannot_try_a_key_that_its_request_did_not_prove() {
    let (mut script, memory) = target(Access::REMOTE_READ);
    let other = script.side.exposed(b"a secret", Access::REMOTE_READ);
    // A read of no bytes is answered whatever its key.
    for (psn, at, len) in [(IN, memory.remote(), 8), (IN + 1, other.remote(), 0)] {
        assert_eq!(script.say([packet(READ, psn).reth(at, len)]).len(), 1);
        let guess = script.frame(&packet(READ, psn).reth(other.remote(), 8));
        script.assert_drops(&guess, |drops| drops.stale);
        assert_eq!(script.say([packet(READ, psn).reth(at, len)]).len(), 1);
    }
}

#[test]
fn a_request_that_breaks_the_protocol_is_invalid() {
    let full = |opcode, psn| packet(opcode, psn).bytes(&[0; MTU]);
    let cases: [&dyn Fn(RemoteAddr) -> Vec<Packet>; 13] = [
        &|at| vec![packet(FETCH_ADD, IN).atomic(at.offset(4), 1, 0)],
        &|_| vec![full(SEND_MIDDLE, IN)],
        &|_| vec![full(WRITE_LAST, IN)],
        &|_| vec![packet(SEND_FIRST, IN).bytes(&[0; MTU - 4])],
        &|_| vec![packet(SEND_ONLY, IN).bytes(&[0; MTU + 1])],
        &|_| vec![full(SEND_FIRST, IN), full(SEND_FIRST, IN + 1)],
        &|_| vec![full(SEND_FIRST, IN), full(WRITE_LAST, IN + 1)],
        &|_| vec![full(SEND_FIRST, IN), packet(SEND_LAST, IN + 1)],
        &|at| vec![full(SEND_FIRST, IN), packet(READ, IN + 1).reth(at, 1)],
        &|at| vec![packet(WRITE_ONLY, IN).reth(at, 4).bytes(&[0; 8])],
        &|at| vec![packet(WRITE_ONLY, IN).reth(at, 8).bytes(&[0; 4])],
        &|at| vec![packet(READ, IN).reth(at, (1 << 31) + 1)],
        &|at| vec![packet(ATOMIC_WRITE, IN).reth(at, 8).bytes(&[0; 4])],
    ];
    for case in cases {
        let (mut script, memory) = target(Access::REMOTE);
        assert_refused(&mut script, &case(memory.remote()), NAK_INVALID);
        assert_eq!(contents(&memory), pattern(LEN, 1));
    }
}
