//! Walks of model fabrics, whose answers come back in any order.

#![allow(clippy::cast_possible_truncation)]

use std::collections::{BTreeMap, BTreeSet};
use std::vec;
use std::vec::Vec;

use super::walker::Channel;
use super::{Fabric, Node, NodePort, Peer, Walker};
use crate::mad::smp::{NodeDescription, NodeInfo, NodeType, PortInfo, Smp};
use crate::mad::{Patience, Payload, TransactionId};
use crate::{Error, Guid, Lid, Port, PortState, Result, Status, Text};

type End = (usize, u8);

/// Node 0 walks, from its port 1. A node's GUID is its index unless that is changed.
#[derive(Default)]
struct Model {
    nodes: Vec<NodeInfo>,
    cables: BTreeMap<End, End>,
    silent: BTreeSet<usize>,
    /// Changes a NodeInfo on its way back.
    lie: Option<fn(NodeInfo, u64) -> NodeInfo>,
    depth: Option<usize>,
    seed: u64,
    in_flight: Vec<(TransactionId, Result<Smp>)>,
    most_in_flight: usize,
    sent: u32,
    has_answered: bool,
}

impl Model {
    fn add(&mut self, node_type: NodeType, ports: u8) -> usize {
        let guid = Guid::new(self.nodes.len() as u64);
        let info = NodeInfo::ZERO.with_node_type(node_type).with_node_guid(guid);
        self.nodes.push(info.with_port_count(ports));
        self.nodes.len() - 1
    }

    fn join(&mut self, one: End, other: End) {
        self.cables.extend([(one, other), (other, one)]);
    }

    /// An adapter, and then switches of 8 ports in a row, each entered by its port 1 and left by 2.
    fn row(switches: usize) -> Self {
        let mut model = Self::default();
        let mut last = (model.add(NodeType::Adapter, 2), 1);
        for _ in 0..switches {
            let next = model.add(NodeType::Switch, 8);
            model.join(last, (next, 1));
            last = (next, 2);
        }
        model
    }

    fn roll(&mut self) -> u64 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.seed >> 33
    }

    fn answer(&mut self, request: &Smp) -> Option<Smp> {
        let (mut node, mut entry) = (0, 1);
        for (hop, port) in request.route().unwrap().ports().enumerate() {
            let is_switch = self.nodes[node].node_type() == NodeType::Switch;
            (is_switch || hop == 0 && port.get() == 1).then_some(())?;
            (node, entry) = *self.cables.get(&(node, port.get()))?;
        }
        (!self.silent.contains(&node)).then_some(())?;
        let (info, asked) = (self.nodes[node], request.header().modifier() as u8);
        let is_switch = info.node_type() == NodeType::Switch;
        let own = |port: u8| info.node_guid().get() * 4 + if is_switch { 0 } else { port.into() };
        Some(match request.header().attribute() {
            NodeInfo::ATTRIBUTE => {
                let info = info.with_local_port(Port::new(entry));
                let (info, roll) = (info.with_port_guid(Guid::new(own(entry))), self.roll());
                request.response(&self.lie.filter(|_| node > 0).map_or(info, |lie| lie(info, roll)))
            }
            PortInfo::ATTRIBUTE => {
                (is_switch || asked == entry).then_some(())?;
                let is_up = asked == 0 || self.cables.contains_key(&(node, asked));
                let info = PortInfo::ZERO
                    .with_state(if is_up { PortState::Init } else { PortState::Down })
                    .with_lid(Lid::new(if is_switch && asked > 0 { 0 } else { own(asked) as u16 }));
                request.response(&info)
            }
            _ => request.response(&NodeDescription::from(Text::new(&std::format!("n{node}"))?)),
        })
    }

    fn walk<T>(&mut self, room: (usize, usize), look: impl FnOnce(&Fabric<'_>) -> T) -> Result<T> {
        let (mut nodes, mut ports) = (vec![Node::EMPTY; room.0], vec![NodePort::EMPTY; room.1]);
        let mut walker = Walker::new(Port::FIRST, &mut nodes, &mut ports).with_window(8);
        while walker.run(self)?.is_pending() {
            assert!(!self.in_flight.is_empty(), "the walk is stuck");
            assert!(self.sent as usize <= 1 + 3 * room.1);
        }
        assert!(self.in_flight.is_empty());
        Ok(look(walker.fabric()))
    }

    /// Every peer but `None`, with nodes named by GUID.
    fn peers(&mut self, room: (usize, usize)) -> BTreeMap<End, Peer> {
        self.walk(room, |fabric| {
            let name = |node: usize| fabric.nodes()[node].info().node_guid().get() as usize;
            let all = (0..fabric.nodes().len())
                .flat_map(|node| fabric.ports(node).iter().map(move |port| (node, port)));
            let named = all.filter(|(_, port)| port.peer() != Peer::None).map(|(near, own)| {
                let peer = match own.peer() {
                    Peer::Port { node, port } => {
                        assert_eq!(
                            fabric.port(node, port).unwrap().peer(),
                            at((near, own.number().get()))
                        );
                        Peer::Port { node: name(node), port }
                    }
                    other => other,
                };
                ((name(near), own.number().get()), peer)
            });
            named.collect()
        })
        .unwrap()
    }

    /// The peers that are no links.
    fn gaps(&mut self, room: (usize, usize)) -> Vec<(End, Peer)> {
        let peers = self.peers(room).into_iter();
        peers.filter(|(_, peer)| !matches!(peer, Peer::Port { .. })).collect()
    }
}

impl Channel for Model {
    fn send(&mut self, request: &Smp, _: Patience) -> Result<TransactionId> {
        if self.depth == Some(self.in_flight.len()) {
            return Err(Error::new(Status::NoMoreEntries, "depth"));
        }
        self.sent += 1;
        let outcome = self.answer(request).ok_or(Error::new(Status::Timeout, "silence"));
        self.in_flight.push((TransactionId::new(self.sent), outcome));
        self.most_in_flight = self.most_in_flight.max(self.in_flight.len());
        Ok(TransactionId::new(self.sent))
    }

    /// Gives one answer in each run, so that the others stay in flight.
    fn recv(&mut self) -> Result<Option<(TransactionId, Result<Smp>)>> {
        self.has_answered = !self.has_answered && !self.in_flight.is_empty();
        let which = self.roll() as usize % self.in_flight.len().max(1);
        Ok(self.has_answered.then(|| self.in_flight.swap_remove(which)))
    }
}

const ROOMY: (usize, usize) = (256, 4096);

fn at((node, port): End) -> Peer {
    Peer::Port { node, port: Port::new(port) }
}

/// A row of 30 switches, with adapters of two ports and further cables anywhere.
fn tangle(seed: u64) -> Model {
    let mut model = Model { seed, ..Model::row(30) };
    let mut free: Vec<End> =
        (1..=30).flat_map(|node| (3..=8).map(move |port| (node, port))).collect();
    let mut any = |model: &mut Model| free.swap_remove(model.roll() as usize % free.len());
    for index in 0..20 {
        let adapter = if index == 0 { 0 } else { model.add(NodeType::Adapter, 2) };
        for port in (1..=2).filter(|&port| (adapter, port) != (0, 1)) {
            let far = any(&mut model);
            model.join((adapter, port), far);
        }
    }
    for index in 0..50 {
        let one = any(&mut model);
        // The first is a loopback plug.
        let other = if index == 0 { one } else { any(&mut model) };
        model.join(one, other);
    }
    model
}

#[test]
fn every_cable_of_a_tangle_is_found_whatever_the_order_of_answers() {
    for seed in 0..20 {
        let mut model = tangle(seed);
        let cables = model.cables.iter().map(|(&near, &far)| (near, at(far))).collect();
        assert_eq!(model.peers(ROOMY), cables, "seed {seed}");
        assert_eq!(model.most_in_flight, 8);
    }
}

#[test]
fn each_node_has_its_description_and_each_port_its_guid_and_lid() {
    let check = |fabric: &Fabric<'_>| {
        for (index, node) in fabric.nodes().iter().enumerate() {
            let guid = node.info().node_guid().get();
            assert_eq!(node.description().unwrap().text(), std::format!("n{guid}").as_bytes());
            for port in fabric.ports(index) {
                let own = guid * 4 + if node.is_switch() { 0 } else { port.number().get().into() };
                assert_eq!(
                    (port.guid(), port.lid()),
                    (Some(Guid::new(own)), Some(Lid::new(own as u16)))
                );
            }
        }
        fabric.nodes().len()
    };
    assert_eq!(tangle(1).walk(ROOMY, check), Ok(50));
}

#[test]
fn the_walk_stops_at_63_hops() {
    assert_eq!(Model::row(63).gaps(ROOMY), []);
    assert_eq!(Model::row(70).gaps(ROOMY), [((63, 2), Peer::TooFar)]);
    let last = Model::row(70).walk(ROOMY, |fabric| (fabric.route(63).unwrap(), fabric.route(64)));
    assert_eq!(last.map(|(route, beyond)| (route.hops(), beyond)), Ok((63, None)));
}

#[test]
fn a_slow_short_cut_still_brings_far_nodes_within_reach() {
    for seed in 0..20 {
        let mut model = Model { seed, ..Model::row(64) };
        model.join((1, 8), (3, 8));
        assert_eq!(model.gaps(ROOMY), [], "seed {seed}");
    }
}

#[test]
fn a_silent_node_is_marked_from_each_side_and_walked_round() {
    let mut model = Model::row(4);
    model.join((1, 3), (4, 3));
    model.silent.insert(2);
    assert_eq!(model.gaps(ROOMY), [((1, 2), Peer::Silent), ((3, 1), Peer::Silent)]);
    model.silent.insert(0);
    assert_eq!(model.walk(ROOMY, |_| ()).unwrap_err().status(), Status::Timeout);
}

#[test]
fn a_second_node_with_one_guid_is_marked_and_not_merged() {
    // The twin is entered by the same port as the first, by one that is down there, and by one in use.
    for (twin_of, node_type, ports, entry) in [
        (2, NodeType::Switch, 8, 1),
        (2, NodeType::Switch, 8, 5),
        (2, NodeType::Switch, 8, 2),
        (2, NodeType::Adapter, 1, 1),
        (0, NodeType::Adapter, 2, 1),
    ] {
        let (mut model, guid) = (Model::row(3), Guid::new(twin_of));
        let twin = model.add(node_type, ports);
        model.nodes[twin] = model.nodes[twin].with_node_guid(guid);
        model.join((3, 4), (twin, entry));
        assert_eq!(model.gaps(ROOMY), [((3, 4), Peer::Duplicate(guid))]);
    }
}

#[test]
fn full_storage_keeps_the_nearest_nodes() {
    for room in [(3, 4096), (256, 3 + 9 + 9), (256, 3 + 9 + 9 + 8)] {
        assert_eq!(Model::row(5).gaps(room), [((2, 2), Peer::NoRoom)]);
    }
    for room in [(0, 9), (9, 2)] {
        let error = Model::row(1).walk(room, |_| ()).unwrap_err();
        assert_eq!(error.status(), Status::InsufficientResources);
    }
}

#[test]
fn a_shallow_agent_only_slows_the_walk() {
    let mut model = Model { depth: Some(2), ..tangle(3) };
    assert_eq!((model.peers(ROOMY).len(), model.most_in_flight), (model.cables.len(), 2));
}

#[test]
fn a_node_that_names_a_port_that_it_lacks_counts_as_silent() {
    let mut model = Model::row(2);
    model.lie = Some(|info, _| info.with_local_port(Port::new(9)));
    assert_eq!(model.gaps(ROOMY), [((0, 1), Peer::Silent)]);
}

#[test]
fn a_fabric_that_says_anything_ends_the_walk_with_links_that_agree() {
    let mut marks = 0;
    for seed in 0..100 {
        let mut model = tangle(seed);
        model.lie = Some(|info, roll| match roll % 8 {
            0 => info.with_node_guid(Guid::new(roll / 8 % 80)),
            1 => info.with_local_port(Port::new((roll / 8 % 10) as u8)),
            2 => info.with_port_count((roll / 8) as u8),
            3 => info.with_node_type(NodeType::from_code((roll / 8 % 4) as u8)),
            _ => info,
        });
        marks += model.gaps((40, 1000)).len();
    }
    assert!(marks > 100);
}
