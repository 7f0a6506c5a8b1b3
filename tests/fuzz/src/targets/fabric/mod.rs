//! What an InfiniBand fabric answers: SMPs to the walker, and records and counters to their readers.
//!
//! A walk ends, after at most three questions for each port that it has room for. Its map has each
//! GUID once, a route to each node, and links whose ends agree. An honest fabric is found whole.

mod port;
mod records;

use std::collections::BTreeSet;

use bareverbs::fabric::{Fabric, Node, NodePort, Peer, Walker};
use bareverbs::mad::smp::{NodeDescription, NodeInfo, NodeType, PortInfo, Smp};
use bareverbs::mad::{AgentConfig, Class, MAD_LEN, Payload};
use bareverbs::{Arena, Device, Guid, Port, PortState, Status};

use self::port::Mailbox;
use crate::Target;
use crate::input::Input;
use crate::meddler::CAPACITY;
use crate::mutate::mutate;

pub(super) const TARGET: Target = Target {
    name: "fabric",
    milestones: &[
        "whole",
        "silent",
        "too far",
        "no room",
        "duplicate",
        "bad first node",
        "table",
        "table refused",
        "overlap",
        "counters",
    ],
    run,
};

/// Switches in a ring, by their ports 1 and 2. Each has an adapter's port 1 on its port 3, and the
/// next adapter's port 2 on its port 4. A node's GUID is twice its place, plus one for an adapter.
#[derive(Clone, Copy)]
struct Ring {
    switches: u64,
    /// The walker's node, and its port.
    start: (u64, u8),
}

impl Ring {
    /// The node and port that a port's cable leads to.
    fn across(self, (node, port): (u64, u8)) -> Option<(u64, u8)> {
        let on = |steps| (node + steps) % (2 * self.switches);
        let back = |steps| on(4 * self.switches - steps);
        Some(match (node % 2, port) {
            (0, 1) => (back(2), 2),
            (0, 2) => (on(2), 1),
            (0, 3) => (on(1), 1),
            (0, 4) => (on(3), 2),
            (1, 1) => (back(1), 3),
            (1, 2) => (back(3), 4),
            _ => return None,
        })
    }

    fn answer(self, request: &Smp) -> Option<Smp> {
        let route = request.route().expect("a walk's requests are directed");
        let (node, entry) =
            route.ports().try_fold(self.start, |(node, _), out| self.across((node, out.get())))?;
        let (node_type, ports, own) =
            if node % 2 == 0 { (NodeType::Switch, 5, 0) } else { (NodeType::Adapter, 2, entry) };
        Some(match request.header().attribute() {
            NodeInfo::ATTRIBUTE => request.response(
                &NodeInfo::ZERO
                    .with_node_type(node_type)
                    .with_port_count(ports)
                    .with_node_guid(Guid::new(node))
                    .with_port_guid(Guid::new(node * 4 + u64::from(own)))
                    .with_local_port(Port::new(entry)),
            ),
            PortInfo::ATTRIBUTE => {
                let is_up = request.header().modifier() < 5;
                let state = if is_up { PortState::Init } else { PortState::Down };
                request.response(&PortInfo::ZERO.with_state(state))
            }
            _ => request.response(&NodeDescription::ZERO),
        })
    }
}

/// Loses a response, damages it, or has a damaged copy come first.
fn lie(mailbox: &mut Mailbox, request: Smp, response: Smp, input: &mut Input<'_>) {
    let mut damaged: [u8; MAD_LEN] = *response.bytes();
    // The header; a node's type and count of ports, the end of its GUID, and its port; all the data.
    mutate(&mut damaged, &[0..24, 64..68, 80..84, 100..101, 64..128], &[], input);
    match input.below(8) {
        0 => mailbox.outcomes.push_back(Err(request)),
        1 => mailbox.outcomes.extend([Ok(damaged), Ok(*response.bytes())]),
        _ => {
            // By these an agent has matched it with its request.
            damaged[3] |= 0x80;
            damaged[8..16].copy_from_slice(&response.bytes()[8..16]);
            mailbox.outcomes.push_back(Ok(damaged));
        }
    }
}

/// Gives how many ports have a link.
fn check(fabric: &Fabric<'_>, input: &mut Input<'_>) -> u64 {
    let (mut guids, mut linked) = (BTreeSet::new(), 0);
    for (index, node) in fabric.nodes().iter().enumerate() {
        assert!(guids.insert(node.info().node_guid().get()), "{node:?} is there twice");
        assert!(fabric.route(index).is_some(), "{node:?} has no route");
        assert!(node.description().is_none_or(|it| !it.to_string().contains(char::is_control)));
        for own in fabric.ports(index) {
            match own.peer() {
                Peer::Port { node, port } => {
                    let far = fabric.ports(node).iter().find(|it| it.number() == port);
                    let back = Peer::Port { node: index, port: own.number() };
                    assert_eq!(far.map(NodePort::peer), Some(back), "from {own:?}");
                    linked += 1;
                }
                Peer::Silent => input.reach("silent"),
                Peer::TooFar => input.reach("too far"),
                Peer::NoRoom => input.reach("no room"),
                Peer::Duplicate(_) => input.reach("duplicate"),
                _ => {}
            }
        }
    }
    linked
}

fn run(input: &mut Input<'_>) {
    (0..input.below(4)).for_each(|_| records::read_one(input));
    // The far side of the largest is out of reach.
    let switches = if input.one_in(32) { 130 } else { input.pick(&[1, 2, 3, 8]) };
    let ring = Ring { switches, start: input.pick(&[(1, 1), (0, 0)]) };
    let (is_roomy, odds) = (!input.one_in(4), input.pick(&[4, 16, 64]));
    let room = if is_roomy { (2 * switches, 9 * switches + 300) } else { (5, 30) };
    let room = <[u64; 2]>::from(room).map(|count| usize::try_from(count).unwrap());
    let (mut nodes, mut ports) = (vec![Node::EMPTY; room[0]], vec![NodePort::EMPTY; room[1]]);
    let mut walker = Walker::new(Port::FIRST, &mut nodes, &mut ports).with_window(input.below(17));
    let mut device = Device::new(Mailbox::default(), &CAPACITY, Arena::heap()).unwrap();
    let config = AgentConfig::new(Class::SUBNET_DIRECTED, Smp::CLASS_VERSION);
    let agent = device.register_agent(Port::FIRST, &config).unwrap();

    let mut is_honest = true;
    for _ in 0..2 + 3 * room[1] {
        match walker.advance(&mut device, agent) {
            Ok(poll) if poll.is_pending() => {}
            Ok(_) => {
                let linked = check(walker.fabric(), input);
                if is_honest && is_roomy && switches < 130 {
                    assert_eq!(linked, 6 * switches);
                    input.reach("whole");
                }
                return;
            }
            Err(error) => {
                assert!(!is_honest && walker.fabric().nodes().is_empty(), "{error}");
                return input.reach_if(error.status() == Status::BadResponse, "bad first node");
            }
        }
        let mailbox = device.view();
        assert!(!mailbox.requests.is_empty(), "the walk waits for nothing");
        let request = mailbox.requests.remove(input.below(mailbox.requests.len()));
        match ring.answer(&request) {
            Some(response) if input.one_in(odds) => {
                lie(mailbox, request, response, input);
                is_honest = false;
            }
            response => mailbox.outcomes.push_back(response.map(|it| *it.bytes()).ok_or(request)),
        }
    }
    panic!("the walk never ends");
}
