//! Building a fabric and running it.

use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use bareverbs::{
    Arena, Capacity, ConnectParams, Device, Endpoint, EndpointState, Error, Instant, Listener, Qp,
    Result, Status,
};
use bareverbs_roce::{Adapter, Config};

use super::switch::SharedSwitch;
use super::{Faults, SimLink, Stats};
use crate::pcap::Recorder;

/// A device on a [`Fabric`].
pub type Node = Device<Adapter<SimLink>>;

/// A link MTU that carries RDMA's largest.
const JUMBO: usize = 4200;
/// How much virtual time [`Fabric::run_until`] waits.
const PATIENCE: Duration = Duration::from_secs(600);

/// An Ethernet switch with a virtual clock.
///
/// The test owns the nodes, and names those that should run each time that it moves the clock. A node
/// that is left out is one that hangs.
pub struct Fabric {
    switch: SharedSwitch,
}

impl Fabric {
    /// A fabric with no faults. `seed` decides the faults to come, and the nodes' keys and PSNs.
    pub fn new(seed: u64) -> Self {
        Self { switch: SharedSwitch::new(seed) }
    }

    /// Adds a node with [`Capacity::host`] and an MTU of 4096.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the heap has no room.
    pub fn node(&self) -> Result<Node> {
        self.node_with(&Config::new(Capacity::host()), JUMBO)
    }

    /// Adds a node, whose link carries IP packets of up to `link_mtu` bytes.
    ///
    /// # Errors
    ///
    /// Those of [`bareverbs_roce::open`].
    pub fn node_with(&self, config: &Config, link_mtu: usize) -> Result<Node> {
        let link = self.link(link_mtu);
        let (address, seed) = (link.ip(), self.switch.lock().dice.roll());
        bareverbs_roce::open(link, address, u128::from(seed).to_le_bytes(), config, Arena::heap())
    }

    /// Adds a bare link: to open a node on a fixed arena, or to send and read frames by hand.
    pub fn link(&self, mtu: usize) -> SimLink {
        SimLink::attach(&self.switch, mtu)
    }

    /// Sets what goes wrong from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.switch.lock().set_faults(faults);
    }

    /// Shows `passes` each frame that is sent from now on, and loses those for which it gives
    /// `false`. It must not use the fabric or its links.
    pub fn set_filter(&self, passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
        self.switch.lock().filter = Some(Box::new(passes));
    }

    /// Writes each frame that is sent from now on to `out` as a pcap file, before any fault meets it.
    ///
    /// # Errors
    ///
    /// If the file's header cannot be written. Later errors come from [`end_capture`](Self::end_capture).
    pub fn capture(&self, out: impl Write + Send + 'static) -> io::Result<()> {
        self.switch.lock().tap = Some(Recorder::new(out)?);
        Ok(())
    }

    /// Ends the capture, if there is one, and flushes it.
    ///
    /// # Errors
    ///
    /// The first write that failed.
    pub fn end_capture(&self) -> io::Result<()> {
        let tap = self.switch.lock().tap.take();
        tap.map_or(Ok(()), Recorder::finish)
    }

    /// The virtual time.
    pub fn now(&self) -> Instant {
        self.switch.lock().now
    }

    /// What has happened to frames so far.
    pub fn stats(&self) -> Stats {
        self.switch.lock().stats
    }

    /// Moves the clock to the next moment at which anything happens, and polls `nodes`. Gives
    /// `false` if nothing ever will.
    pub fn step(&self, nodes: &mut [&mut Node]) -> bool {
        self.step_before(nodes, Instant::from_nanos(u64::MAX))
    }

    /// Moves the clock to the next moment at which anything happens in the switch, or to `limit` if
    /// that comes first. This is for tests that poll their devices themselves.
    pub fn advance(&self, limit: Instant) {
        let mut switch = self.switch.lock();
        let next = switch.next_event().map_or(limit, |next| next.min(limit));
        switch.advance(next);
    }

    fn step_before(&self, nodes: &mut [&mut Node], end: Instant) -> bool {
        let due = |node: &mut &mut Node| {
            if node.view().link().has_news() { Some(Instant::ZERO) } else { node.prepare_sleep() }
        };
        let due = nodes.iter_mut().filter_map(due).min();
        let mut switch = self.switch.lock();
        let next = Instant::earliest(due, switch.next_event());
        let Some(next) = next.filter(|&next| next <= end) else { return false };
        switch.advance(next);
        let now = switch.now;
        drop(switch);
        for node in nodes {
            node.view().link().is_neglected = true;
            node.poll(now);
        }
        true
    }

    /// Runs `nodes` for `span` of virtual time.
    pub fn run_for<'a>(&self, mut nodes: impl AsMut<[&'a mut Node]>, span: Duration) {
        let end = self.now().after(span);
        while self.step_before(nodes.as_mut(), end) {}
        self.switch.lock().advance(end);
    }

    /// Runs `nodes` until `check`, which is called before every step, gives something.
    ///
    /// # Errors
    ///
    /// Any from `check`, and `Timeout` once nothing more can happen or ten virtual minutes have passed.
    pub fn run_until<'a, N: AsMut<[&'a mut Node]>, T>(
        &self,
        mut nodes: N,
        mut check: impl FnMut(&mut N) -> Result<Option<T>>,
    ) -> Result<T> {
        let end = self.now().after(PATIENCE);
        loop {
            if let Some(found) = check(&mut nodes)? {
                return Ok(found);
            } else if !self.step_before(nodes.as_mut(), end) {
                return Err(Error::new(Status::Timeout, "the simulation never met its condition"));
            }
        }
    }

    /// Connects a QP of `client` to one of `server` through their connection managers, with `params`
    /// on both sides. Gives the two endpoints, in that order.
    ///
    /// # Errors
    ///
    /// Those of the verbs, or the one that an endpoint failed with.
    pub fn connect(
        &self,
        (client, client_qp): (&mut Node, Qp),
        (server, server_qp): (&mut Node, Qp),
        params: &ConnectParams<'_>,
    ) -> Result<(Endpoint, Endpoint)> {
        let ip = server.view().link().ip();
        let listener = server.listen((ip, 0), 1)?;
        let connected = self.handshake((client, client_qp), (server, server_qp), listener, params);
        server.destroy_listener(listener)?;
        connected
    }

    fn handshake(
        &self,
        (client, client_qp): (&mut Node, Qp),
        (server, server_qp): (&mut Node, Qp),
        listener: Listener,
        params: &ConnectParams<'_>,
    ) -> Result<(Endpoint, Endpoint)> {
        let is_connected = |node: &Node, endpoint| match node.endpoint(endpoint)?.state() {
            EndpointState::Failed(error) => Err(error),
            state => Ok(state == EndpointState::Connected),
        };
        let active = client.connect(client_qp, server.listener_address(listener)?, params)?;
        let passive = self.run_until([&mut *client, &mut *server], |[client, server]| {
            is_connected(client, active)?;
            server.next_request(listener)
        })?;
        server.accept(passive, server_qp, params)?;
        self.run_until([client, server], |[client, server]| {
            Ok((is_connected(client, active)? && is_connected(server, passive)?)
                .then_some((active, passive)))
        })
    }
}

impl fmt::Debug for Fabric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Fabric").field("now", &self.now()).field("stats", &self.stats()).finish()
    }
}
