//! ICMP and ICMPv6 echo.

use bareverbs_hal::{Ignored, MacAddr};

use crate::bench::*;
use crate::frames::*;

#[test]
fn pings_up_to_the_limit_are_answered_on_their_vlan() {
    for (own, peer, headers) in [(OWN4, PEER4, 24), (OWN6, PEER6, 44)] {
        let (there, back) =
            (Packet::new((PEER, peer), (OWN, own)), Packet::new((OWN, own), (PEER, peer)));
        let mut plain = Bench::with(&[address(own)]);
        let mut on_vlan = Bench::with(&[address(own).with_vlan(VLAN)]);
        for len in [4, 5, 6, 7, 1500 - headers] {
            let body: Vec<u8> = (1..=255).cycle().take(len).collect();
            let (ping, pong) = (there.ping(&body), back.pong(&body));
            assert_eq!(plain.answer(&[&ping[..], &[0xaa; 9]].concat()), Ok(vec![pong.clone()]));
            assert_eq!(on_vlan.answer(&tagged(7, &ping)), Ok(vec![tagged(7, &pong)]));
            assert_eq!(on_vlan.answer(&ping), Err(Ignored::OtherAddress));
        }
        let long = there.ping(&vec![1; 1501 - headers]);
        assert_eq!(plain.answer(&long), Err(Ignored::NoRoom));
        assert_eq!(on_vlan.answer(&tagged(7, &long)), Err(Ignored::NoRoom));
    }
}

#[test]
fn a_reply_of_zeros_has_the_checksum_that_stacks_accept() {
    let ping = Packet::new((PEER, PEER4), (OWN, OWN4)).ping(&[0; 4]);
    let sent = Bench::with(&[address(OWN4)]).answer(&ping).unwrap();
    assert_eq!(sent[0][34..], [0, 0, 0xff, 0xff, 0, 0, 0, 0]);
}

#[test]
fn odd_pings_get_no_answer() {
    let mut bench = Bench::with(&[address(OWN4), address(OWN6)]);
    let (v4, v6) =
        (Packet::new((PEER, PEER4), (OWN, OWN4)), Packet::new((PEER, PEER6), (OWN, OWN6)));
    let body = [1, 2, 3, 4];
    for (frame, reason) in [
        (Packet { fragment: 0x2000, ..v4 }.ping(&body), Ignored::Malformed),
        (Packet { from: (PEER, "224.0.0.9"), ..v4 }.ping(&body), Ignored::Malformed),
        (Packet { from: (PEER, "::"), ..v6 }.ping(&body), Ignored::Malformed),
        (Packet { from: (MacAddr::BROADCAST, PEER6), ..v6 }.ping(&body), Ignored::Malformed),
        (v6.carrying(58, &[128, 0, 0, 0, 1, 2, 3, 4]), Ignored::Malformed),
        (Packet { to: (OTHER, OWN4), ..v4 }.ping(&body), Ignored::OtherAddress),
        (Packet { to: to_group("ff02::1"), ..v6 }.ping(&body), Ignored::OtherAddress),
        (v6.pong(&body), Ignored::OtherProtocol),
        (v6.carrying(1, &v4.ping(&body)[34..]), Ignored::OtherProtocol),
        (v4.udp(7, &body), Ignored::OtherProtocol),
    ] {
        assert_eq!(bench.answer(&frame), Err(reason), "{frame:02x?}");
    }
}
