//! What a device reserves on its card.

use std::collections::HashSet;
use std::net::SocketAddr;

use bareverbs::EndpointKind;
use bareverbs::mad::{AgentConfig, Method};
use bareverbs::provider::Tenancy;

use super::claims::{PortKey, Topic};
use super::link::ShmLink;

const fn key(kind: EndpointKind, address: SocketAddr) -> PortKey {
    (kind, address.is_ipv4(), address.port())
}

fn methods(agent: &AgentConfig) -> impl Iterator<Item = u8> {
    (0..0x80).filter(|&method| agent.methods().contains(Method::new(method)))
}

impl ShmLink {
    const fn port(&self, (kind, is_ipv4, port): PortKey) -> Topic {
        Topic::Port { card: self.mac, kind, is_ipv4, port }
    }

    const fn requests(&self, agent: &AgentConfig) -> Topic {
        let (class, version, oui) = (agent.class(), agent.class_version(), agent.oui());
        Topic::Requests { card: self.mac, class, version, oui }
    }
}

impl Tenancy for ShmLink {
    fn number(&self) -> u8 {
        self.claims.seat.0
    }

    fn claim_port(&mut self, kind: EndpointKind, address: SocketAddr) -> bool {
        let is_ours = self.claims.take(self.port(key(kind, address)), 0);
        self.ports.extend(is_ours.then_some(key(kind, address)));
        is_ours
    }

    fn keep_ports(&mut self, ports: &mut dyn Iterator<Item = (EndpointKind, SocketAddr)>) {
        let kept: HashSet<_> = ports.map(|(kind, address)| key(kind, address)).collect();
        for &spare in self.ports.difference(&kept) {
            self.claims.release(self.port(spare), 0);
        }
        self.ports.retain(|port| kept.contains(port));
    }

    fn claim_requests(&mut self, agent: &AgentConfig) -> bool {
        let has_all = methods(agent).all(|method| self.claims.take(self.requests(agent), method));
        if !has_all {
            self.release_requests(agent);
        }
        has_all
    }

    fn release_requests(&mut self, agent: &AgentConfig) {
        methods(agent).for_each(|method| self.claims.release(self.requests(agent), method));
    }

    #[inline]
    fn next_departure(&mut self) -> Option<u8> {
        self.inbound.departures.pop().map(|seat| seat.0)
    }
}
