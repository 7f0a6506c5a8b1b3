//! What a walk asks, and what it makes of the answers. Nothing here does any I/O.
//!
//! Each port has at most three questions, and ports are only ever added, so a walk ends whatever the
//! fabric says. A link between known switches is probed from both of its ends: if they disagree, two
//! nodes have one GUID.

use super::map::{End, Fabric, Peer, Question};
use crate::mad::smp::{NodeDescription, NodeInfo, NodeType, PortInfo, Route, Smp};
use crate::{Error, Port, PortState, Result, Status};

const PORT_ZERO: Port = Port::new(0);

#[derive(Debug)]
pub(super) struct Survey<'a> {
    pub(super) fabric: Fabric<'a>,
    /// Whether SMPs can leave the first node.
    pub(super) has_subnet: bool,
    /// No slot before this has a question.
    cursor: usize,
}

/// A question about a port, whose node is `hops` away.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    end: End,
    question: Question,
    pub(super) hops: u8,
}

impl<'a> Survey<'a> {
    pub(super) const fn new(fabric: Fabric<'a>) -> Self {
        Self { fabric, has_subnet: true, cursor: 0 }
    }

    /// Starts from the walker's own node.
    pub(super) fn start(&mut self, info: NodeInfo) -> Result<()> {
        let (port, is_switch) = (info.local_port(), info.node_type() == NodeType::Switch);
        if port.get() > info.port_count() || port == PORT_ZERO && !is_switch {
            return Err(Error::new(
                Status::BadResponse,
                "the node was asked by a port that it lacks",
            ));
        }
        let full = Error::new(Status::InsufficientResources, "no room for the first node");
        self.add(info, None, 0).map(drop).ok_or(full)
    }

    /// The next job and its request. `nearest` is the least [`Job::hops`] of those in flight.
    pub(super) fn next(&mut self, nearest: Option<u8>) -> Option<(Job, Smp)> {
        loop {
            let slot = self.fabric.slots().get(self.cursor)?;
            let Some(question) = slot.question else {
                self.cursor = self.cursor.saturating_add(1);
                continue;
            };
            let job =
                Job { end: slot.end, question, hops: self.fabric.nodes().get(slot.end.0)?.hops };
            // Going one distance at a time finds each node by a shortest route, so that none within
            // the limit seems to be beyond it.
            if question == Question::Neighbour && nearest.is_some_and(|nearest| nearest < job.hops)
            {
                return None;
            } else if let Some(request) = self.request(job) {
                return Some((job, request));
            }
            self.take(job);
            self.leave_open(job.end, Peer::TooFar);
        }
    }

    /// Notes that a job's request has gone.
    pub(super) fn take(&mut self, job: Job) {
        self.fabric.port_mut(job.end).into_iter().for_each(|port| port.question = None);
    }

    fn request(&self, Job { end: (node, port), question, .. }: Job) -> Option<Smp> {
        let (request, route) = match question {
            Question::Description => (Smp::get::<NodeDescription>(0), self.fabric.route(node)),
            Question::PortInfo => {
                (Smp::get::<PortInfo>(port.get().into()), self.way_in(node, port))
            }
            Question::Neighbour => (Smp::get::<NodeInfo>(0), self.fabric.route(node)?.then(port)),
        };
        Some(request.with_route(&route?))
    }

    /// An adapter may tell of a port only when it is asked by that port.
    fn way_in(&self, node: usize, port: Port) -> Option<Route> {
        let first = self.fabric.nodes().get(node)?;
        match self.fabric.port(node, port)?.peer {
            Peer::Port { node, port: out }
                if !first.is_switch() && port != first.info.local_port() =>
            {
                self.fabric.route(node)?.then(out)
            }
            _ => self.fabric.route(node),
        }
    }

    /// Takes in a job's response, or that it got none.
    pub(super) fn note(&mut self, job: Job, response: Option<&Smp>) {
        let end = job.end;
        let noted = match job.question {
            Question::Description => self.note_description(end, response),
            Question::PortInfo => response.and_then(|smp| self.note_port(end, smp.read().ok()?)),
            Question::Neighbour => {
                response.and_then(|smp| self.note_neighbour(job, smp.read().ok()?))
            }
        };
        if noted.is_none() {
            self.leave_open(end, Peer::Silent);
        }
    }

    fn ask(&mut self, end: End, question: Question) -> Option<()> {
        self.cursor = self.cursor.min(self.fabric.slot(end)?);
        self.fabric.port_mut(end).map(|port| port.question = Some(question))
    }

    /// Says why a port's peer is not known, unless it is.
    fn leave_open(&mut self, end: End, why: Peer) {
        if let Some(port) = self.fabric.port_mut(end).filter(|port| port.peer == Peer::None) {
            port.peer = why;
        }
    }

    fn note_description(&mut self, end: End, response: Option<&Smp>) -> Option<()> {
        let node = self.fabric.node_mut(end.0)?;
        node.description = response.and_then(|smp| smp.read().ok());
        if node.is_switch() { self.ask(end, Question::PortInfo) } else { Some(()) }
    }

    fn note_port(&mut self, end @ (index, number): End, info: PortInfo) -> Option<()> {
        let node = *self.fabric.nodes().get(index)?;
        let sharers = match number.get() {
            0 => 0..=node.info.port_count(),
            number => number..=number,
        };
        for sharer in sharers.filter(|_| number == PORT_ZERO || !node.is_switch()) {
            self.fabric.port_mut((index, Port::new(sharer)))?.lid = Some(info.lid());
        }
        let port = self.fabric.port_mut(end)?;
        port.info = Some(info);
        let is_up = !matches!(info.state(), PortState::Nop | PortState::Down);
        // Only the first node and switches send an SMP on. All others' ports have their peers.
        if is_up && number != PORT_ZERO && port.peer == Peer::None && self.has_subnet {
            self.ask(end, Question::Neighbour)?;
        }
        Some(())
    }

    fn note_neighbour(&mut self, Job { end, hops, .. }: Job, info: NodeInfo) -> Option<()> {
        let number = info.local_port();
        (1..=info.port_count()).contains(&number.get()).then_some(())?;
        let peer = match self.fabric.find(info.node_guid()) {
            Some(known) => self.meet_again(end, (known, number), &info)?,
            None => match self.add(info, Some(end), hops.checked_add(1)?) {
                Some(new) => Peer::at((new, number)),
                None => Peer::NoRoom,
            },
        };
        self.fabric.port_mut(end).map(|port| port.peer = peer)
    }

    fn add(&mut self, info: NodeInfo, parent: Option<End>, hops: u8) -> Option<usize> {
        let (index, entry) = (self.fabric.add(info, parent, hops)?, info.local_port());
        let is_switch = info.node_type() == NodeType::Switch;
        for number in (0..=info.port_count()).map(Port::new).filter(|&it| is_switch || it == entry)
        {
            self.fabric.port_mut((index, number))?.guid = Some(info.port_guid());
            self.ask((index, number), Question::PortInfo)?;
        }
        self.fabric.port_mut((index, entry))?.peer = parent.map_or(Peer::None, Peer::at);
        self.ask((index, PORT_ZERO), Question::Description).map(|()| index)
    }

    /// The peer of `near`, whose neighbour says that it is `far`, a port of a known node.
    fn meet_again(&mut self, near: End, far: End, info: &NodeInfo) -> Option<Peer> {
        let known = self.fabric.nodes().get(far.0)?;
        let identity = |it: &NodeInfo| (it.node_type(), it.port_count(), it.system_image_guid());
        let duplicate = Some(Peer::Duplicate(info.node_guid()));
        if identity(&known.info) != identity(info) {
            return duplicate;
        } else if known.is_switch() || far == near {
            return Some(Peer::at(far));
        }
        // Each port of an adapter has a GUID of its own, and is reached once.
        let mut ports = self.fabric.ports(far.0).iter();
        if ports.any(|it| it.guid.is_some_and(|guid| it.end == far || guid == info.port_guid())) {
            return duplicate;
        }
        let port = self.fabric.port_mut(far)?;
        (port.guid, port.peer) = (Some(info.port_guid()), Peer::at(near));
        self.ask(far, Question::PortInfo).map(|()| Peer::at(far))
    }

    /// Makes both ends of every link agree, once all answers are in.
    pub(super) fn finish(&mut self) {
        for slot in 0..self.fabric.slots().len() {
            self.reconcile(slot);
        }
    }

    fn reconcile(&mut self, slot: usize) -> Option<()> {
        let near = *self.fabric.slots().get(slot)?;
        let Peer::Port { node, port } = near.peer else { return None };
        let guid = self.fabric.nodes().get(node)?.info.node_guid();
        let far = self.fabric.port_mut((node, port))?;
        if matches!(far.peer, Peer::Silent | Peer::TooFar) {
            far.peer = Peer::at(near.end);
        } else if far.peer != Peer::at(near.end) {
            self.fabric.port_mut(near.end)?.peer = Peer::Duplicate(guid);
        }
        Some(())
    }
}
