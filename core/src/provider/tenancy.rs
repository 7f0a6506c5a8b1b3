//! Devices that pose as one: each has objects of its own, and all have the same address.

use core::net::SocketAddr;

use crate::EndpointKind;
use crate::mad::AgentConfig;

/// What a device must agree on with the other tenants of its address, as the processes that share a
/// card do through their kernel.
///
/// Whatever carries their packets can then tell whose each is: by the [`number`](Self::number) in the
/// QP number or id that it names, or else by who has claimed what it asks for.
pub trait Tenancy {
    /// A number that no other tenant has, and that never changes. It is the top byte of this device's
    /// QP numbers, communication ids and agent tags.
    fn number(&self) -> u8;

    /// Reserves a port for connections or for lookups, unless another tenant has it. Says whether this
    /// one has it now.
    fn claim_port(&mut self, kind: EndpointKind, address: SocketAddr) -> bool;

    /// Gives up every port but these.
    fn keep_ports(&mut self, ports: &mut dyn Iterator<Item = (EndpointKind, SocketAddr)>);

    /// Reserves the requests that an agent takes, unless another tenant has any of them. Says whether
    /// this one has them now.
    fn claim_requests(&mut self, agent: &AgentConfig) -> bool;

    /// Gives those up.
    fn release_requests(&mut self, agent: &AgentConfig);

    /// The number of a tenant that has gone, once all that it sent has been received. Its connections
    /// end.
    fn next_departure(&mut self) -> Option<u8>;
}
