//! What a walk has found, in the caller's storage.

use core::fmt;

use crate::mad::smp::{NodeDescription, NodeInfo, NodeType, PortInfo, Route};
use crate::{Guid, Lid, Port};

/// A node of a fabric, or room for one.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Node {
    pub(super) info: NodeInfo,
    pub(super) description: Option<NodeDescription>,
    /// The port that it was first reached from.
    pub(super) parent: Option<End>,
    pub(super) hops: u8,
    /// The slot of its port 0. Its other ports follow.
    pub(super) first_slot: usize,
    /// The slots are the buckets of a hash table of GUIDs too: the first node in this one, and the
    /// node after this one in its own.
    bucket: Option<usize>,
    next: Option<usize>,
}

impl Node {
    /// Room for a node.
    pub const EMPTY: Self = Self {
        info: NodeInfo::ZERO,
        description: None,
        parent: None,
        hops: 0,
        first_slot: 0,
        bucket: None,
        next: None,
    };

    /// What it said by the port that it was first reached by.
    pub const fn info(&self) -> NodeInfo {
        self.info
    }

    /// What it calls itself, unless it did not say.
    pub const fn description(&self) -> Option<NodeDescription> {
        self.description
    }

    pub(super) const fn is_switch(&self) -> bool {
        matches!(self.info.node_type(), NodeType::Switch)
    }
}

/// A node's index, and one of its ports.
pub(super) type End = (usize, Port);

/// What is at the other end of a port's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Peer {
    /// Nothing: the port is down, is a switch's port 0, or is an adapter's that the walk did not come by.
    None,
    /// A port, whose peer is this one.
    Port {
        /// Its node's index in [`Fabric::nodes`].
        node: usize,
        /// Its number there.
        port: Port,
    },
    /// No answer came about the port or from its peer, or none that made sense.
    Silent,
    /// It is more than [63 hops](Route::MAX_HOPS) away.
    TooFar,
    /// A node that the storage had no room for.
    NoRoom,
    /// A node that has the GUID of another, and was not explored.
    Duplicate(Guid),
}

impl Peer {
    pub(super) const fn at((node, port): End) -> Self {
        Self::Port { node, port }
    }
}

/// What has to be asked next about a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) enum Question {
    Description,
    PortInfo,
    Neighbour,
}

/// A port of a node, or room for one. A node takes one more of these than it has ports.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NodePort {
    pub(super) end: End,
    pub(super) guid: Option<Guid>,
    pub(super) lid: Option<Lid>,
    pub(super) info: Option<PortInfo>,
    pub(super) peer: Peer,
    pub(super) question: Option<Question>,
}

impl NodePort {
    /// Room for a port.
    pub const EMPTY: Self = Self {
        end: (0, Port::new(0)),
        guid: None,
        lid: None,
        info: None,
        peer: Peer::None,
        question: None,
    };

    /// Its number.
    pub const fn number(&self) -> Port {
        self.end.1
    }

    /// Its GUID, or its switch's. An adapter tells only those of the ports that the walk came by.
    pub const fn guid(&self) -> Option<Guid> {
        self.guid
    }

    /// Its base LID, or its switch's, if that was told. It is 0 until a subnet manager has run.
    pub const fn lid(&self) -> Option<Lid> {
        self.lid
    }

    /// Its state and settings, if they were told.
    pub const fn info(&self) -> Option<PortInfo> {
        self.info
    }

    /// What its link leads to.
    pub const fn peer(&self) -> Peer {
        self.peer
    }
}

/// The nodes and links that a [`Walker`](super::Walker) has found.
pub struct Fabric<'a> {
    nodes: &'a mut [Node],
    ports: &'a mut [NodePort],
    node_count: usize,
    slot_count: usize,
}

impl<'a> Fabric<'a> {
    pub(super) fn new(nodes: &'a mut [Node], ports: &'a mut [NodePort]) -> Self {
        nodes.fill(Node::EMPTY);
        Self { nodes, ports, node_count: 0, slot_count: 0 }
    }

    /// The nodes, nearest first. The first is the walker's own.
    pub fn nodes(&self) -> &[Node] {
        self.nodes.get(..self.node_count).unwrap_or_default()
    }

    /// The ports of the node with this index, in order: from 0 for a switch, and otherwise from 1.
    pub fn ports(&self, node: usize) -> &[NodePort] {
        let of = |node: &Node| {
            let own = usize::from(!node.is_switch())..=usize::from(node.info.port_count());
            self.slots().get(node.first_slot..)?.get(own)
        };
        self.nodes().get(node).and_then(of).unwrap_or_default()
    }

    /// A port of the node with this index.
    pub fn port(&self, node: usize, port: Port) -> Option<&NodePort> {
        self.slots().get(self.slot((node, port))?)
    }

    /// A shortest route to the node with this index.
    pub fn route(&self, node: usize) -> Option<Route> {
        let (mut field, last) = ([0; 64], self.nodes().get(node)?);
        let mut node = last;
        while let Some((parent, port)) = node.parent {
            *field.get_mut(usize::from(node.hops))? = port.get();
            node = self.nodes().get(parent)?;
        }
        Route::from_field(field, last.hops)
    }

    pub(super) fn slots(&self) -> &[NodePort] {
        self.ports.get(..self.slot_count).unwrap_or_default()
    }

    pub(super) fn slot(&self, (node, port): End) -> Option<usize> {
        let node = self.nodes().get(node).filter(|node| port.get() <= node.info.port_count())?;
        node.first_slot.checked_add(port.get().into())
    }

    pub(super) fn node_mut(&mut self, node: usize) -> Option<&mut Node> {
        self.nodes.get_mut(node)
    }

    pub(super) fn port_mut(&mut self, end: End) -> Option<&mut NodePort> {
        self.slot(end).and_then(|slot| self.ports.get_mut(slot))
    }

    fn bucket(&self, guid: Guid) -> Option<usize> {
        // A maker's GUIDs differ only in their low bits, by steps of 2 or 4.
        let hash = guid.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        usize::try_from(hash).ok()?.checked_rem(self.nodes.len())
    }

    pub(super) fn find(&self, guid: Guid) -> Option<usize> {
        let first = self.nodes.get(self.bucket(guid)?)?.bucket;
        core::iter::successors(first, |&index| self.nodes.get(index)?.next)
            .find(|&index| self.nodes.get(index).is_some_and(|node| node.info.node_guid() == guid))
    }

    /// Adds a node and its ports, if there is room for both, and gives its index.
    pub(super) fn add(&mut self, info: NodeInfo, parent: Option<End>, hops: u8) -> Option<usize> {
        let (index, first_slot) = (self.node_count, self.slot_count);
        let bucket = self.bucket(info.node_guid()).filter(|_| index < self.nodes.len())?;
        let slots = self.ports.get_mut(first_slot..)?.get_mut(..=usize::from(info.port_count()))?;
        for (slot, number) in slots.iter_mut().zip(0..=u8::MAX) {
            *slot = NodePort { end: (index, Port::new(number)), ..NodePort::EMPTY };
        }
        self.slot_count = first_slot.saturating_add(slots.len());
        self.node_count = index.saturating_add(1);
        let next = self.nodes.get_mut(bucket)?.bucket.replace(index);
        let node = self.nodes.get_mut(index)?;
        *node = Node { info, parent, hops, first_slot, next, ..*node };
        Some(index)
    }
}

impl fmt::Debug for Fabric<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Fabric").field("nodes", &self.node_count).finish_non_exhaustive()
    }
}
