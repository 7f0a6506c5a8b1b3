//! Ethernet, VLAN tags, ARP, IPv4, IPv6, neighbour discovery, pings, group queries and UDP.
//!
//! Whatever a node sends must be well formed, and a frame with a wrong checksum must be counted as
//! dropped: the wire checks those. No datagram may run past its receive.

use std::net::IpAddr;

use bareverbs::{
    AddressVector, Destination, Lid, Opcode, Port, QpAttr, QpConfig, QpState, QpType, Qpn, Request,
    Status,
};
use bareverbs_hal::{HostAddress, Link, MacAddr, VlanId};
use bareverbs_roce::Config;
use bareverbs_test_frames::*;

use crate::Target;
use crate::guarded::Guarded;
use crate::input::Input;
use crate::meddler::{CAPACITY, Holds, Meddler, QUEUES};
use crate::pool::{Pool, ROOM};
use crate::support::{QKEY, Side};

pub(super) const TARGET: Target = Target {
    name: "frames",
    milestones: &[
        "datagram",
        "raw frame",
        "malformed",
        "bad ICRC",
        "other address",
        "other protocol",
    ],
    run,
};

const VLAN: u16 = 7;
/// Each node's further addresses. The last two are on the VLAN.
const HOSTS: [[&str; 5]; 2] = [
    [PEER4, PEER6, "fe80::9", "10.7.0.9", "2001:db8:7::9"],
    [OWN4, OWN6, OWN_LOCAL, "10.7.0.2", "2001:db8:7::2"],
];
const GROUPS: [&str; 2] = ["239.1.2.3", "ff0e::4791"];
const NOBODY: [&str; 2] = ["192.0.2.77", "2001:db8::77"];

/// Gives a node its addresses and a UD QP in both groups.
fn prepare(side: &mut Side, hosts: [&str; 5]) {
    for (index, host) in hosts.into_iter().enumerate() {
        let address =
            HostAddress::new(ip(host)).with_prefix(if ip(host).is_ipv4() { 24 } else { 64 });
        let address =
            if index < 3 { address } else { address.with_vlan(VlanId::new(VLAN).unwrap()) };
        side.view().add_address(Port::FIRST, address).unwrap();
    }
    start_qp(side, QpType::Ud);
    for group in GROUPS {
        side.node.attach_multicast(side.qp, ip(group).into(), Lid::new(0)).unwrap();
    }
}

fn start_qp(side: &mut Side, qp_type: QpType) {
    side.qp = side.node.create_qp(&QpConfig::new(qp_type, side.pd, side.cq, QUEUES)).unwrap();
    side.node.start_qp(side.qp, Port::FIRST, QKEY).unwrap();
}

/// Where a node's datagrams can go: to each address of the other's, to the groups, and to nobody.
fn destinations(wire: &mut Meddler, node: usize) -> Vec<Destination> {
    let peer = wire.side(1 - node);
    let (qpn, ours) = (peer.qpn(peer.qp).unwrap(), HOSTS[node]);
    let hosts = ours.into_iter().zip(HOSTS[1 - node]).chain(ours.into_iter().zip(GROUPS));
    let (side, ends) = (wire.side(node), hosts.chain(ours.into_iter().zip(NOBODY)));
    let destination = |(from, to): (IpAddr, IpAddr)| {
        let path = AddressVector::new(Port::FIRST, from.into(), to.into());
        let ah = side.node.create_ah(side.pd, &path).unwrap();
        Destination::new(ah, if to.is_multicast() { Qpn::MULTICAST } else { qpn }, QKEY)
    };
    ends.map(|(from, to)| (ip(from), ip(to))).map(destination).collect()
}

/// A frame for the second node, of a kind that the first seldom or never sends.
fn compose([peer, own]: [MacAddr; 2], input: &mut Input<'_>) -> Vec<u8> {
    let which = input.below(HOSTS[0].len());
    let (from, to) = ((input.pick(&[peer, OTHER]), HOSTS[0][which]), (own, HOSTS[1][which]));
    let rest = input.pick(&[&[][..], CURRENT]);
    let frame = match (input.below(8), ip(to.1).is_ipv4()) {
        (0 | 1, _) => Packet::new(from, to).ping(&vec![7; input.pick(&[4, 5, 60, 1476, 1477])]),
        (2, _) => Packet::new(from, to).udp(input.pick(&[4791, 53]), input.bytes(32)),
        (3, _) => [&own.octets()[..], input.bytes(80)].concat(),
        (4, true) => arp_request((from.0, input.pick(&[from.1, "0.0.0.0"])), to.1),
        (5, true) => arp_reply(from, to),
        (_, true) => igmp_query(input.pick(&["0.0.0.0", GROUPS[0]]), input.byte(), rest),
        (4, false) => {
            let (from, option) = if input.one_in(4) {
                ((from.0, "::"), vec![])
            } else {
                (from, source_option(from.0))
            };
            Packet::discovery(from, input.pick(&[to, to_group("ff02::1:ff00:2")]))
                .solicitation(to.1, &option)
        }
        (5, false) => {
            Packet::discovery(from, to).advertisement(input.byte(), from.1, &target_option(from.0))
        }
        (_, false) => {
            mld_query(input.pick(&["::", GROUPS[1]]), u16::from_be_bytes(input.array()), rest)
        }
    };
    if which < 3 || frame.len() < 12 { frame } else { tagged(VLAN, &frame) }
}

fn run(input: &mut Input<'_>) {
    let mut memory = Guarded::new();
    let config = Config::new(CAPACITY.with_address_handles(9)).with_addresses(5).with_neighbours(4);
    let mut wire = Meddler::new(&config, Holds::All);
    (0..2).for_each(|node| prepare(wire.side(node), HOSTS[node]));
    let destinations = [0, 1].map(|node| destinations(&mut wire, node));
    let macs = [0, 1].map(|node| wire.side(node).view().link().mac());
    let mut qps = Vec::from_iter([0, 1].map(|node| (node, wire.side(node).qp)));
    wire.has_raw_qp = input.one_in(4);
    if wire.has_raw_qp {
        start_qp(wire.side(1), QpType::RawEthernet);
        qps.push((1, wire.side(1).qp));
    }
    let mut pools = [0, 1].map(|node| {
        let side = wire.side(node);
        // SAFETY: `memory` is declared first, so it is dropped last.
        unsafe { Pool::new(&mut side.node, side.pd, &mut memory) }.unwrap()
    });

    let areas = [0..14, 14..42, 14..78, 42..110];
    while !input.is_empty() {
        let (node, qp) = input.pick(&qps);
        let frame = match input.below(16) {
            0..6 => wire.choose(&areas, input),
            6 => Some(compose(macs, input)),
            7..11 => Some(wire.damage(compose(macs, input), &areas, input)),
            11 | 12 => {
                let (to, len) = (input.pick(&destinations[node]), input.below(200));
                pools[node].send(&mut wire.side(node).node, qps[node].1, len, |it| {
                    Request::send_to(it, to)
                });
                None
            }
            13 | 14 => {
                pools[node].receive(
                    &mut wire.side(node).node,
                    (qp, None),
                    input.pick(&[ROOM, 39, 90]),
                );
                None
            }
            _ => {
                wire.wait(input.span(23));
                None
            }
        };
        frame.and_then(|frame| wire.deliver(&frame));
        let side = wire.side(node);
        let has_received =
            pools[node].reap(&mut side.node, side.cq).contains(&(Opcode::Recv, Status::Success));
        input.reach_if(
            has_received,
            if node == 0 || !wire.has_raw_qp { "datagram" } else { "raw frame" },
        );
    }

    let drops = wire.side(1).counters().dropped;
    input.reach_if(drops.malformed > 0, "malformed");
    input.reach_if(drops.bad_icrc > 0, "bad ICRC");
    input.reach_if(drops.other_address > 0, "other address");
    input.reach_if(drops.other_protocol > 0, "other protocol");
    wire.stand_aside();
    for (node, qp) in qps {
        let side = wire.side(node);
        side.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap();
        pools[node].reap(&mut side.node, side.cq);
    }
    pools.iter().for_each(Pool::assert_all_finished);
    memory.assert_intact();
    wire.assert_works();
}
