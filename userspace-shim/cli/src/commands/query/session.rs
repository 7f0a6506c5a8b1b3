//! Asking one port, a request at a time.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use bareverbs::mad::perf::PerfMad;
use bareverbs::mad::sa::{PathMask, PathRecord, SaMad};
use bareverbs::mad::smp::{NodeInfo, PortInfo, Route, Smp};
use bareverbs::mad::{AgentConfig, Header, MAD_LEN, Patience, Payload, Received};
use bareverbs::{AddressVector, Gid, Lid, LinkLayer, MadAddress, Port};
use bareverbs_shim::HostDevice;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whom {
    Route(Route),
    Lid(Lid),
    Peer(IpAddr),
}

impl fmt::Display for Whom {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(route) if route.hops() == 0 => out.write_str("the local port"),
            Self::Route(route) => write!(out, "route {route}"),
            Self::Lid(lid) => write!(out, "LID {lid}"),
            Self::Peer(peer) => peer.fmt(out),
        }
    }
}

pub(super) struct Session<'a> {
    pub(super) device: &'a mut HostDevice,
    pub(super) port: Port,
    pub(super) whom: Whom,
    pub(super) patience: Patience,
}

impl Session<'_> {
    pub(super) fn get<A: Payload<Message = Smp>>(&mut self, modifier: u32) -> Result<A> {
        let (request, port) = (Smp::get::<A>(modifier), self.port);
        let response = match self.whom {
            _ if self.is_own_roce_port()? => self.device.local_mad(port, request.bytes())?,
            Whom::Route(route) => {
                self.exchange(&MadAddress::directed(port), request.with_route(&route).bytes())?
            }
            Whom::Lid(lid) => self.exchange(&MadAddress::subnet(port, lid), request.bytes())?,
            Whom::Peer(_) => bail!("a RoCE peer takes no SMPs"),
        };
        Ok(Smp::of(&response)?.read()?)
    }

    /// The port whose counters are meant.
    pub(super) fn counted_port(&mut self, chosen: Option<u8>) -> Result<Port> {
        Ok(match (chosen, self.whom) {
            (Some(port), _) => Port::new(port),
            (None, Whom::Peer(_)) => Port::FIRST,
            (None, _) => self.get::<NodeInfo>(0)?.local_port(),
        })
    }

    pub(super) fn measure<A: Payload<Message = PerfMad>>(&mut self, which: &A) -> Result<A> {
        let request = PerfMad::get(which);
        let response = if self.is_own_roce_port()? {
            self.device.local_mad(self.port, request.bytes())?
        } else {
            let to = self.address()?;
            self.exchange(&to, request.bytes())?
        };
        Ok(PerfMad::of(&response)?.read()?)
    }

    pub(super) fn path(&mut self) -> Result<PathRecord> {
        let own = self.device.query_port(self.port)?;
        ensure!(own.sm_lid().get() != 0, "the local port has no subnet manager");
        let ends = PathRecord::ZERO.with_source_lid(own.lid()).with_destination_lid(self.lid()?);
        let mask = PathMask::SOURCE_LID | PathMask::DESTINATION_LID | PathMask::PATH_COUNT;
        let manager = MadAddress::by_lid(self.port, own.sm_lid());
        let manager = manager.with_path(manager.path().with_service_level(own.sm_service_level()));
        let response =
            self.exchange(&manager, SaMad::get(&ends.with_path_count(1), mask).bytes())?;
        SaMad::records(&response)?.next().context("the subnet manager knows no such path")
    }

    fn is_ethernet(&self) -> Result<bool> {
        Ok(self.device.query_port(self.port)?.link_layer() == LinkLayer::Ethernet)
    }

    /// Linux gives such a port no QP 0, and it has no LID.
    fn is_own_roce_port(&self) -> Result<bool> {
        Ok(self.whom == Whom::Route(Route::LOCAL) && self.is_ethernet()?)
    }

    /// Only SMPs follow a route, so for other classes it leads to a LID first.
    fn lid(&mut self) -> Result<Lid> {
        let lid = match self.whom {
            Whom::Lid(lid) => lid,
            _ => self.get::<PortInfo>(0)?.lid(),
        };
        ensure!(lid.get() != 0, "it has no LID: is a subnet manager running?");
        Ok(lid)
    }

    fn address(&mut self) -> Result<MadAddress> {
        let Whom::Peer(peer) = self.whom else {
            ensure!(!self.is_ethernet()?, "an Ethernet port reaches others only with --peer");
            return Ok(MadAddress::by_lid(self.port, self.lid()?));
        };
        ensure!(self.is_ethernet()?, "--peer is for Ethernet ports");
        let bits = |gid: Gid| u128::from_be_bytes(gid.octets());
        let own =
            self.device.addresses().filter(|own| own.port() == self.port).map(|own| own.gid());
        let source = own
            .filter(|gid| gid.ip().is_ipv4() == peer.is_ipv4())
            .min_by_key(|&gid| bits(gid) ^ bits(peer.into()))
            .context("the local port has no address of its family")?;
        Ok(MadAddress::new(AddressVector::new(self.port, source, peer.into())))
    }

    fn exchange(&mut self, to: &MadAddress, request: &[u8]) -> Result<[u8; MAD_LEN]> {
        let (header, mut response) = (Header::of(request)?, [0; MAD_LEN]);
        let config = AgentConfig::new(header.class(), header.class_version());
        let agent = self.device.register_agent(self.port, &config)?;
        let sent = self.device.send_mad(agent, to, request, self.patience);
        let outcome = sent.and_then(|_| self.device.wait_mad(agent, &mut response, None));
        self.device.destroy_agent(agent)?;
        match outcome? {
            Received::Message { .. } => Ok(response),
            Received::Failed { error, .. } => Err(error.into()),
            other => bail!("the response is no single datagram: {other:?}"),
        }
    }
}
