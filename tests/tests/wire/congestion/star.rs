//! Nodes that each keep up a stream of checked data towards one hub.

use std::time::Duration;

use bareverbs::{
    Access, AckTimeout, Buffer, ConnectParams, Cq, Exposed, Qp, QpConfig, Request, Status,
};
use bareverbs_roce::{Config, Counters};
use bareverbs_shim::sim::{Bottleneck, Fabric};

use crate::support::{BLANK, SIZES, Side, pattern};

pub(super) const KIB: usize = 1024;
pub(super) const MESSAGE: usize = 64 * KIB;
/// How many messages of a stream are posted at once.
const DEPTH: usize = 4;

/// Who moves the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    /// Each spoke writes to the hub.
    Write,
    /// The hub reads from each spoke.
    Read,
}

struct Stream {
    /// These are the requester's.
    qp: Qp,
    cq: Cq,
    idle: Vec<Buffer>,
    /// The responder's, with a place for each message that can be posted.
    memory: Exposed,
    data: Vec<u8>,
    posted: usize,
    done: usize,
}

pub(super) struct Star {
    pub(super) fabric: Fabric,
    pub(super) hub: Side,
    pub(super) spokes: Vec<Side>,
    verb: Verb,
    streams: Vec<Stream>,
}

pub(super) struct Plan {
    pub(super) config: Config,
    pub(super) link_mtu: usize,
    pub(super) timeout: AckTimeout,
    pub(super) spokes: u64,
    pub(super) verb: Verb,
    /// Every port of the switch.
    pub(super) port: Bottleneck,
}

impl Plan {
    pub(super) fn build(&self) -> Star {
        let (fabric, verb) = (Fabric::new(1), self.verb);
        let side = || Side::on(fabric.node_with(&self.config, self.link_mtu).unwrap());
        let (mut hub, mut spokes, mut streams) = (side(), Vec::new(), Vec::new());
        for salt in 0..self.spokes {
            let mut spoke = side();
            let (from, to) = verb.roles(&mut spoke, &mut hub);
            let (cq, pd, peer_qp) = (from.create_cq(16).unwrap(), from.pd, to.another_qp());
            let qp = from.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
            let params = ConnectParams::new().with_ack_timeout(self.timeout);
            fabric.connect((&mut from.node, qp), (&mut to.node, peer_qp), &params).unwrap();
            let data = pattern(MESSAGE, salt);
            let memory =
                to.exposed(&data.repeat(DEPTH), Access::REMOTE_READ | Access::REMOTE_WRITE);
            let idle = (0..DEPTH).map(|_| from.buffer(&data)).collect();
            streams.push(Stream { qp, cq, idle, memory, data, posted: 0, done: 0 });
            spokes.push(spoke);
        }
        let mut star = Star { fabric, hub, spokes, verb, streams };
        star.set_ports(self.port);
        star
    }
}

impl Verb {
    /// The requester and the responder.
    fn roles<'a>(self, spoke: &'a mut Side, hub: &'a mut Side) -> (&'a mut Side, &'a mut Side) {
        if self == Self::Write { (spoke, hub) } else { (hub, spoke) }
    }
}

impl Stream {
    /// Checks the messages that have ended, and posts more until there have been `total`.
    fn tend(&mut self, requester: &mut Side, verb: Verb, total: usize) {
        while let Some(mut done) = requester.poll_cq(self.cq).unwrap() {
            assert_eq!(done.status(), Status::Success);
            let mut buffer = done.take_buffer().unwrap();
            if verb == Verb::Write {
                self.memory.read(self.done % DEPTH * MESSAGE, &mut buffer).unwrap();
            }
            assert!(*buffer == *self.data, "message {} is wrong", self.done);
            self.idle.push(buffer);
            self.done += 1;
        }
        while self.posted < total
            && let Some(mut buffer) = self.idle.pop()
        {
            let offset = self.posted % DEPTH * MESSAGE;
            let there = self.memory.remote().offset(offset as u64);
            let request = if verb == Verb::Write {
                self.memory.write(offset, &vec![BLANK; MESSAGE]).unwrap();
                Request::write(buffer, there)
            } else {
                buffer.fill(BLANK);
                Request::read(buffer, there)
            };
            requester.post_send(self.qp, request).unwrap();
            self.posted += 1;
        }
    }
}

impl Star {
    /// Has each of the first streams move its count of `messages` more. Gives how many each had moved
    /// when the first one finished, and the time until the last did.
    pub(super) fn run(&mut self, messages: &[usize]) -> (Vec<usize>, Duration) {
        let before: Vec<_> = self.streams.iter().map(|stream| stream.done).collect();
        let (start, mut shares) = (self.fabric.now(), None);
        loop {
            let mut moved = Vec::new();
            for (index, more) in messages.iter().enumerate() {
                let (requester, _) = self.verb.roles(&mut self.spokes[index], &mut self.hub);
                self.streams[index].tend(requester, self.verb, before[index] + more);
                moved.push(self.streams[index].done - before[index]);
            }
            if moved.iter().zip(messages).any(|(moved, more)| moved == more) {
                shares.get_or_insert_with(|| moved.clone());
            }
            if moved == messages {
                return (shares.unwrap(), self.fabric.now().since(start));
            }
            let sides = self.spokes.iter_mut().chain([&mut self.hub]);
            let mut nodes: Vec<_> = sides.map(|side| &mut side.node).collect();
            assert!(self.fabric.step(&mut nodes), "the streams have stalled at {moved:?}");
        }
    }

    fn sides(&mut self) -> impl Iterator<Item = &mut Side> {
        self.spokes.iter_mut().chain([&mut self.hub])
    }

    pub(super) fn set_ports(&mut self, port: Bottleneck) {
        self.sides().for_each(|side| side.view().link().set_bottleneck(Some(port)));
    }

    /// The sum of one counter over all nodes.
    pub(super) fn total(&mut self, counter: fn(Counters) -> u64) -> u64 {
        self.sides().map(|side| counter(side.counters())).sum()
    }
}

/// The bits a second of that many messages.
pub(super) fn goodput(messages: usize, time: Duration) -> f64 {
    (messages * MESSAGE * 8) as f64 / time.as_secs_f64()
}
