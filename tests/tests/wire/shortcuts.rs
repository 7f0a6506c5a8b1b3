//! What the adapter does to be fast must not show: acknowledgements that wait, and headers that it has
//! seen before.

use std::time::Duration;

use bareverbs::{Port, QpAttr, QpState};

use crate::packet::*;
use crate::script::{IN, OUT, Script};
use crate::support::{CONFIG, JUMBO, ms};

const DELAY: Duration = ms(1);

fn send(psn: u32) -> Packet {
    packet(SEND_ONLY, psn).bytes(b"x")
}

fn opcodes(packets: Vec<Packet>) -> Vec<u8> {
    packets.iter().map(|packet| packet.opcode).collect()
}

/// The node has replied at once to a first message, and now holds the acknowledgement of a second.
fn holding() -> Script {
    let mut script = Script::neighbours(&CONFIG.with_ack_delay(DELAY), JUMBO);
    script.side.modify(&script.rtr());
    script.side.modify(&Script::rts());
    (0..4).for_each(|_| script.side.receive(1));
    assert_eq!(script.say([send(IN)]), [answer(ACK, IN, 1)]);
    script.side.send(b"y");
    assert_eq!(opcodes(script.hear()), [SEND_ONLY]);
    assert_eq!(script.say([send(IN + 1), answer(ACK, OUT, 1)]), []);
    assert_eq!(script.side.completions().len(), 3);
    script
}

#[test]
fn a_held_acknowledgement_leaves_behind_the_reply() {
    let mut script = holding();
    script.side.send(b"y");
    assert_eq!(opcodes(script.hear()), [SEND_ONLY, ACKNOWLEDGE]);
}

#[test]
fn with_no_reply_it_leaves_at_the_deadline_and_the_next_does_not_wait() {
    let mut script = holding();
    assert_eq!(script.wait(DELAY), [answer(ACK, IN + 1, 2)]);
    assert_eq!(script.say([send(IN + 2)]), [answer(ACK, IN + 2, 3)]);
}

#[test]
fn it_leaves_before_its_qp_is_reset_or_destroyed() {
    let mut script = holding();
    script.side.modify(&QpAttr::to(QpState::Reset));
    assert_eq!(script.hear(), [answer(ACK, IN + 1, 2)]);

    let mut script = holding();
    let qp = script.side.qp;
    script.side.destroy_qp(qp).unwrap();
    assert_eq!(script.hear(), [answer(ACK, IN + 1, 2)]);
}

#[test]
fn a_complaint_does_not_wait() {
    assert_eq!(opcodes(holding().say([send(IN + 5)])), [ACKNOWLEDGE]);
}

#[test]
fn headers_that_were_accepted_are_refused_once_the_address_has_gone() {
    let mut script = Script::connected();
    (0..2).for_each(|_| script.side.receive(1));
    script.say([send(IN)]);
    let ip = script.node.ip.into();
    script.side.view().remove_address(Port::FIRST, ip).unwrap();
    assert_eq!(script.say([send(IN + 1)]), []);
    assert_eq!(
        (script.side.completions().len(), script.side.counters().dropped.other_address),
        (1, 1)
    );
}
