//! A session's dealings with the connection manager: connecting, disconnecting and lookups.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use bareverbs::{ConnectParams, Endpoint, EndpointState, Listener, RejectReason};

use super::life::Session;
use super::plan::Kind;
use crate::node::{MAX_READS, Node, PORT, Table};
use crate::tally::Count;
use crate::weather::Weather;
use crate::world::World;

/// Takes a request, and gives the id of its session.
pub(super) fn next_request(node: &mut Node, listener: Listener) -> Result<Option<(Endpoint, u32)>> {
    let Some(request) = node.device.next_request(listener)? else { return Ok(None) };
    node.create(Table::Endpoints, |_| Ok(()))?;
    let id =
        node.device.endpoint(request)?.private_data().first_chunk().context("no private data")?;
    Ok(Some((request, u32::from_le_bytes(*id))))
}

/// Rejects a request with its own private data.
pub(super) fn turn_away(node: &mut Node, request: Endpoint) -> Result<()> {
    let data = node.device.endpoint(request)?.private_data()[..8].to_vec();
    node.device.reject(request, &data)?;
    node.destroy(Table::Endpoints, |device| device.destroy_endpoint(request))
}

impl Session {
    fn params<'a>(&self, world: &mut World, tag: &'a [u8; 8]) -> ConnectParams<'a> {
        ConnectParams::new()
            .with_private_data(tag)
            .with_initiator_depth(world.dice.u8(1..=MAX_READS))
            .with_responder_resources(world.dice.u8(1..=MAX_READS))
            .with_rnr_retry(self.plan.rnr_retry)
            .with_rnr_delay(self.plan.rnr_delay)
            .with_ack_timeout(self.plan.ack_timeout)
            .with_cm_timeout(self.plan.ack_timeout)
            .with_max_mtu(self.plan.mtu)
    }

    /// Has the first end connect to the second, or look its datagram QP up. Says whether it could.
    pub(super) fn connect(&mut self, world: &mut World) -> Result<bool> {
        let ([from, to], tag) = (self.plan.nodes, self.plan.tag.to_le_bytes());
        let (params, qp) = (self.params(world, &tag), self.ends[0].qp.context("no QP")?);
        let peer = SocketAddr::new(world.nodes[to].addresses[self.plan.family], PORT);
        self.handshake.dropped = world.nodes[to].device.cm_counters().backlog_full;
        self.ends[0].endpoint =
            world.nodes[from].create(Table::Endpoints, |device| match self.plan.kind {
                Kind::Managed => device.connect(qp, peer, &params),
                _ => device.lookup(peer, &params),
            })?;
        Ok(self.ends[0].endpoint.is_some())
    }

    /// Says whether it has accepted the request.
    pub(super) fn answer(
        &mut self,
        world: &mut World,
        node: usize,
        request: Endpoint,
    ) -> Result<bool> {
        let (tag, info) =
            (self.plan.tag.to_le_bytes(), world.nodes[node].device.endpoint(request)?);
        ensure!(
            node == self.plan.nodes[1] && has_only(info.private_data(), tag),
            "{info:?} is wrong"
        );
        ensure!(self.ends[1].endpoint.is_none(), "its request came twice");
        let Some(qp) = self.ends[1].qp else { return Ok(false) };
        // A request that has been turned away may be forgotten, and come again.
        self.handshake.is_refused |= self.plan.kind == Kind::Managed && world.dice.one_in(20);
        if self.handshake.is_refused {
            self.is_doomed = true;
            return Ok(false);
        }
        let (params, node) = (self.params(world, &tag), &mut world.nodes[node]);
        node.device.accept(request, qp, &params).context("accept")?;
        match self.plan.kind {
            Kind::Managed => self.ends[1].endpoint = Some(request),
            _ => node.destroy(Table::Endpoints, |device| device.destroy_endpoint(request))?,
        }
        Ok(true)
    }

    pub(super) fn is_shaking_hands(&self) -> bool {
        let is_connecting = self.ends.iter().any(|end| end.first_psn.is_none()) && !self.is_doomed;
        let is_looking_up = self.plan.kind != Kind::Managed && self.ends[0].endpoint.is_some();
        is_connecting || is_looking_up || self.handshake.leaver.is_some()
    }

    /// Follows the states of the endpoints.
    pub(super) fn watch_handshake(&mut self, world: &mut World) -> Result<()> {
        for side in 0..2 {
            let Some(endpoint) = self.ends[side].endpoint else { continue };
            let state = world.nodes[self.plan.nodes[side]].device.endpoint(endpoint)?.state();
            match state {
                EndpointState::Connected if self.plan.kind != Kind::Managed => {
                    self.looked_up(world, endpoint)?;
                }
                EndpointState::Connected if self.ends[side].first_psn.is_none() => {
                    self.connected(world, side, endpoint)?;
                }
                _ if state.has_ended() => self.ended(world, side, endpoint)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn connected(&mut self, world: &mut World, side: usize, endpoint: Endpoint) -> Result<()> {
        let (device, qp) = (&world.nodes[self.plan.nodes[side]].device, self.ends[side].qp);
        let (info, attr) = (device.endpoint(endpoint)?, device.query_qp(qp.context("no QP")?)?);
        let mtu =
            self.plan.nodes.iter().fold(self.plan.mtu, |mtu, &it| mtu.min(world.nodes[it].mtu));
        let is_right = has_only(info.private_data(), self.plan.tag.to_le_bytes())
            && info.mtu() == mtu
            && Some(attr.destination_qpn()) == self.ends[1 - side].qpn;
        ensure!(is_right, "end {side} has connected on other terms: {info:?}");
        self.ends[side].first_psn = Some(attr.send_psn());
        world.tally.add(Count::Connected, (side == 0).into());
        Ok(())
    }

    fn looked_up(&mut self, world: &mut World, endpoint: Endpoint) -> Result<()> {
        let node = &mut world.nodes[self.plan.nodes[0]];
        let peer = node.device.datagram_peer(endpoint)?;
        let is_right = (Some(peer.qpn()), peer.qkey()) == (self.ends[1].qpn, self.plan.qkey);
        ensure!(is_right, "a lookup gave {peer:?}");
        world.tally.one(Count::Lookup);
        self.ends[0].endpoint = None;
        node.destroy(Table::Endpoints, |device| device.destroy_endpoint(endpoint))
    }

    fn ended(&mut self, world: &mut World, side: usize, endpoint: Endpoint) -> Result<()> {
        let device = |side: usize| &world.nodes[self.plan.nodes[side]].device;
        let (info, is_stormy) = (device(side).endpoint(endpoint)?, world.weather == Weather::Storm);
        if self.handshake.leaver.take_if(|leaver| *leaver == side).is_some()
            && let Some(peer) = self.ends[1 - side].endpoint
        {
            let has_heard = device(1 - side).endpoint(peer)?.state().has_ended();
            ensure!(
                has_heard || is_stormy,
                "end {side} has disconnected, and its peer never heard"
            );
            world.tally.add(Count::Disconnected, has_heard.into());
        }
        if side == 0 && info.reject_reason() == Some(RejectReason::CONSUMER) {
            let is_right = has_only(info.private_data(), self.plan.tag.to_le_bytes());
            ensure!(is_right, "a rejection has other private data: {info:?}");
            world.tally.one(Count::Rejected);
        } else if !self.is_doomed {
            if !is_stormy && device(1).cm_counters().backlog_full == self.handshake.dropped {
                bail!("the endpoint of end {side} has ended with no cause: {:?}", info.state());
            }
            world.tally.one(Count::Broken);
        }
        self.is_doomed |= self.plan.kind == Kind::Managed;
        self.ends[side].endpoint = None;
        self.handshake.is_refused |= self.plan.kind == Kind::Managed;
        let node = &mut world.nodes[self.plan.nodes[side]];
        node.destroy(Table::Endpoints, |device| device.destroy_endpoint(endpoint))
    }

    /// Sometimes disconnects an end that is due to close. Says whether it must wait for that.
    pub(super) fn hang_up(&mut self, world: &mut World, side: usize) -> Result<bool> {
        let is_connected =
            self.plan.kind == Kind::Managed && !self.is_doomed && !self.is_shaking_hands();
        if let Some(endpoint) =
            self.ends[side].endpoint.filter(|_| is_connected && world.dice.bool())
        {
            world.nodes[self.plan.nodes[side]].device.disconnect(endpoint)?;
            (self.handshake.leaver, self.is_doomed) = (Some(side), true);
        }
        Ok(self.handshake.leaver == Some(side))
    }

    /// Has an end that closes stop waiting for its peer.
    pub(super) fn abandon_handshake(&mut self, side: usize) {
        self.handshake.leaver.take_if(|leaver| *leaver == side);
    }
}

/// Private data comes padded with zeros.
fn has_only(private_data: &[u8], tag: [u8; 8]) -> bool {
    private_data.strip_prefix(&tag).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}
