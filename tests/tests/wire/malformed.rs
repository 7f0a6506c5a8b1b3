//! Each kind of bad frame is counted as what it is, and a live connection does not notice it.

use bareverbs::{Access, QpState};
use bareverbs_roce::Drops;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::packet::*;
use crate::script::{IN, MOMENT, OUT, Script, THERE};
use crate::seeded;
use crate::support::{contents, pattern};

pub(crate) type Counter = fn(&Drops) -> u64;

impl Script {
    /// Checks that `frame` gets no answer, and adds one to `counter` alone.
    #[track_caller]
    pub(crate) fn assert_drops(&mut self, frame: &[u8], counter: Counter) {
        let before = self.side.counters().dropped;
        self.inject(frame);
        assert_eq!(self.frames(MOMENT), [[]; 0], "{frame:02x?}");
        let after = self.side.counters().dropped;
        let counted = (counter(&after) - counter(&before), after.total() - before.total());
        assert_eq!(counted, (1, 1), "{frame:02x?} gave {after:?}");
    }
}

/// Applies each change to a send that would otherwise be taken, and puts its checksums right.
#[track_caller]
fn assert_edits_drop(changes: &[fn(&mut Vec<u8>)], counter: Counter) {
    let mut script = Script::connected();
    let sound = script.frame(&packet(SEND_ONLY, IN).bytes(b"12345678"));
    changes.iter().for_each(|change| script.assert_drops(&edited(&sound, change), counter));
    script.assert_untouched();
}

#[test]
fn a_frame_cut_short_at_any_length_is_malformed() {
    let mut script = Script::connected();
    let write = packet(WRITE_ONLY_IMMEDIATE, IN).reth(THERE, 5).bytes(b"....hello");
    for frame in [script.frame(&write), arp_request(script.peer, script.node.ip)] {
        (1..frame.len())
            .for_each(|len| script.assert_drops(&frame[..len], |drops| drops.malformed));
    }
    script.assert_untouched();
}

#[test]
fn a_packet_that_lacks_part_of_its_headers_is_malformed() {
    let mut script = Script::connected();
    for (opcode, headers) in [
        (SEND_ONLY_IMMEDIATE, 4),
        (WRITE_FIRST, 16),
        (WRITE_ONLY_IMMEDIATE, 20),
        (READ, 16),
        (RESPONSE_ONLY, 4),
        (ACKNOWLEDGE, 4),
        (ATOMIC_ACKNOWLEDGE, 12),
        (FETCH_ADD, 28),
        (DATAGRAM, 8),
    ] {
        for len in 0..headers {
            let frame = script.frame(&packet(opcode, IN).bytes(&vec![0; len]));
            script.assert_drops(&frame, |drops| drops.malformed);
        }
    }
    script.assert_untouched();
}

#[test]
fn a_payload_where_none_belongs_is_malformed() {
    let mut script = Script::connected();
    let bare = [
        packet(READ, IN).reth(THERE, 0),
        packet(FETCH_ADD, IN).atomic(THERE, 0, 0),
        answer(ACK, OUT, 0),
    ];
    for packet in bare {
        script.assert_drops(&script.frame(&packet.bytes(b"junk")), |drops| drops.malformed);
    }
    script.assert_untouched();
}

#[test]
fn a_reserved_syndrome_is_malformed() {
    let mut script = Script::connected();
    script.side.send(b"x");
    script.hear();
    let nak_with_data = packet(RESPONSE_ONLY, OUT).aeth(NAK_ACCESS, 0);
    for packet in [answer(0x40, OUT, 0), answer(0x7f, OUT, 0), nak_with_data] {
        script.assert_drops(&script.frame(&packet), |drops| drops.malformed);
    }
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.arrived(), b"x");
}

#[test]
fn an_impossible_ip_udp_or_bth_field_is_malformed() {
    assert_edits_drop(
        &[
            |frame| frame[IP] = 0x65,
            |frame| frame[IP] = 0x44,
            |frame| frame[IP] = 0x46,
            |frame| frame[IP + 3] = 19,
            |frame| frame[IP + 3] += 4,
            |frame| frame[IP + 6] = 0x20,
            |frame| frame[IP + 7] = 1,
            |frame| frame[UDP + 5] -= 4,
            |frame| frame[UDP + 5] += 4,
            |frame| frame[BTH + 1] = 1,
            // Not whole words.
            |frame| {
                frame.push(0);
                (frame[IP + 3], frame[UDP + 5]) = (frame[IP + 3] + 1, frame[UDP + 5] + 1);
            },
        ],
        |drops| drops.malformed,
    );
}

#[test]
fn no_flipped_bit_gets_through() {
    let mut script = Script::connected();
    let sound = script.frame(&packet(SEND_ONLY, IN).bytes(b"hello"));
    for (at, bit) in (IP..sound.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let counter: Counter = match at {
            IP..UDP => |drops| drops.malformed,
            _ if (UDP + 2..UDP + 4).contains(&at) => |drops| drops.other_protocol,
            _ if (UDP + 4..UDP + 6).contains(&at) => |drops| drops.malformed,
            // The UDP checksum and the congestion bits mean nothing to the receiver.
            _ if [UDP + 6, UDP + 7, BTH + 4].contains(&at) => continue,
            _ => |drops| drops.bad_icrc,
        };
        let mut frame = sound.clone();
        frame[at] ^= 1 << bit;
        script.assert_drops(&frame, counter);
    }
    script.assert_untouched();
}

#[test]
fn a_frame_for_another_address_is_not_ours() {
    assert_edits_drop(&[|frame| frame[IP + 19] ^= 0x80, |frame| frame[..6].fill(0xff)], |drops| {
        drops.other_address
    });
}

#[test]
fn a_frame_of_another_protocol_is_not_ours() {
    assert_edits_drop(
        &[|frame| frame[12] = 0x81, |frame| frame[IP + 9] = 6, |frame| frame[UDP + 3] += 1],
        |drops| drops.other_protocol,
    );
}

#[test]
fn every_opcode_that_rc_does_not_have_is_a_bad_one() {
    let mut script = Script::connected();
    for opcode in (0x18..=0xff).chain([0x15]).filter(|opcode| ![ATOMIC_WRITE, CNP].contains(opcode))
    {
        let frame = script.frame(&packet(opcode, IN).bytes(&[0; 32]));
        script.assert_drops(&frame, |drops| drops.bad_opcode);
    }
    let to_qp_1 = packet(SEND_ONLY, IN).bytes(&[0; 256]).frame(script.peer, script.node, 1);
    script.assert_drops(&to_qp_1, |drops| drops.bad_opcode);
    script.assert_untouched();
}

#[test]
fn a_qp_that_does_not_exist_is_unknown() {
    let mut script = Script::connected();
    let gone = script.side.another_qp();
    let [ours, old] = [script.side.qp, gone].map(|qp| script.side.qpn(qp).unwrap().get());
    script.side.destroy_qp(gone).unwrap();
    for qpn in (0..24).map(|bit| ours ^ 1 << bit).chain([0, old, 0xff_ffff]) {
        let frame = packet(SEND_ONLY, IN).frame(script.peer, script.node, qpn);
        script.assert_drops(&frame, |drops| drops.unknown_qp);
    }
    script.assert_untouched();
}

#[test]
fn another_partition_is_dropped_and_shows_in_the_ports_count() {
    let mut script = Script::connected();
    let sound = script.frame(&packet(SEND_ONLY, IN));
    let with = |pkey: u16| {
        edited(&sound, |frame| frame[BTH + 2..][..2].copy_from_slice(&pkey.to_be_bytes()))
    };
    for pkey in [0, 0x8000, 0x8001, 0xfffe] {
        script.assert_drops(&with(pkey), |drops| drops.bad_pkey);
    }
    assert_eq!(script.side.query_port(bareverbs::Port::FIRST).unwrap().bad_pkey_count(), 4);
    // A limited member may talk to a full one.
    script.side.receive(0);
    script.inject(&with(0x7fff));
    assert_eq!(script.hear(), [answer(ACK, IN, 1)]);
}

#[test]
fn packets_from_another_address_than_the_peers_do_nothing() {
    let mut script = Script::connected();
    let memory = script.side.exposed(b"....", Access::REMOTE);
    script.side.send(b"x");
    script.hear();
    let write = packet(WRITE_ONLY, IN).reth(memory.remote(), 4).bytes(b"oops");
    for packet in [write, answer(ACK, OUT, 1), answer(NAK_ACCESS, OUT, 0)] {
        let frame = edited(&script.frame(&packet), |frame| frame[IP + 15] = 99);
        script.assert_drops(&frame, |drops| drops.wrong_peer);
    }
    assert_eq!((script.side.statuses(), contents(&memory)), (vec![], b"....".into()));
    script.say([answer(ACK, OUT, 1)]);
    assert_eq!(script.side.arrived(), b"x");
}

proptest! {
    #![proptest_config(seeded(200))]

    /// These pass every checksum and are near the right PSNs, so they reach deep.
    #[test]
    fn whatever_the_peer_sends_every_request_completes_once_and_memory_holds(
        packets in vec((0..0x18u8, 0..6u32, any::<bool>(), vec(0..3u8, 0..40), any::<bool>()), 1..30),
    ) {
        let mut script = Script::connected();
        let memory = script.side.exposed(&pattern(64, 1), Access::REMOTE_READ);
        let (room, old) = (script.side.blank(300), script.side.blank(8));
        script.side.send(b"x");
        script.side.post(bareverbs::Request::read(room, THERE));
        script.side.post(bareverbs::Request::fetch_add(old, THERE, 1));
        (0..3).for_each(|_| script.side.receive(300));
        script.hear();
        for (opcode, ahead, has_key, junk, is_full) in packets {
            let bare = packet(opcode, OUT + ahead);
            let keyed = if has_key { bare.reth(memory.remote(), 8) } else { bare };
            script.say([keyed.bytes(if is_full { &[0; 256] } else { &junk })]);
        }
        script.side.modify(&bareverbs::QpAttr::to(QpState::Error));
        let mut completions = script.side.completions();
        prop_assert!(completions.len() == 6 && completions.iter_mut().all(|done| done.take_buffer().is_some()));
        prop_assert_eq!(contents(&memory), pattern(64, 1));
    }
}
