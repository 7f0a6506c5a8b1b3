//! Messages with right checksums and random contents, whole and damaged.

use bareverbs_hal::{HostAddress, Link, SharedMac, SharedMacConfig};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::bench::*;
use crate::frames::*;

fn frame() -> impl Strategy<Value = Vec<u8>> {
    let envelopes = [
        Packet::new((PEER, PEER4), (OWN, OWN4)),
        Packet::discovery((PEER, PEER6), (OWN, OWN6)),
        Packet::membership((PEER, PEER4), "224.0.0.1"),
        Packet::membership((PEER, "fe80::9"), "ff02::1"),
    ];
    let starts = vec![vec![], [vec![0; 4], octets(OWN6)].concat(), vec![0; 20], vec![0; 4]];
    let message = (
        0..envelopes.len(),
        select(vec![8, 0x11, 128, 130, 135, 136]),
        select(starts),
        vec(0..4u8, 0..24),
    );
    let damage = proptest::option::of((any::<Index>(), any::<Option<u8>>()));
    (message, damage).prop_map(move |((envelope, kind, start, rest), damage)| {
        let mut frame = envelopes[envelope].message(kind, 0, &[start, rest].concat());
        match damage {
            Some((at, Some(byte))) => *at.get_mut(&mut frame) = byte,
            Some((at, None)) => frame.truncate(at.index(frame.len())),
            None => {}
        }
        frame
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn junk_leaves_a_shared_interface_at_rest_and_working(frames in vec(frame(), 100)) {
        let mut bench = Bench::with(&[address(OWN4), address(OWN6), HostAddress::link_local(OWN)]);
        bench.interface.join(None, ip("239.1.2.3")).unwrap();
        let config = SharedMacConfig::new();
        let mut shared = SharedMac::new(Cable::new(OWN), &config, arena(config.arena_bytes())).unwrap();
        shared.inner_mut().incoming.extend(frames);
        while shared.receive(|frame| _ = bench.interface.receive(frame)).is_some() {
            bench.step();
        }
        bench.settle();
        let reply = arp_reply((OWN, OWN4), (PEER, PEER4));
        prop_assert_eq!(bench.answer(&arp_request((PEER, PEER4), OWN4)), Ok(vec![reply]));
    }
}
