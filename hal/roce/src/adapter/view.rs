//! What programs can reach of an adapter besides its verbs.

#![allow(unsafe_code)]

use core::net::IpAddr;

use bareverbs::provider::View;
use bareverbs::{Pkey, Port, PortEvents, Result};
use bareverbs_hal::{HostAddress, Link};

use super::state::Adapter;
use crate::Counters;

/// What [`Device::view`](bareverbs::Device::view) gives for an [`Adapter`]. The events for changes
/// that are made here come with the next poll.
#[derive(Debug)]
pub struct AdapterView<'a, L, const PORTS: usize = 1>(&'a mut Adapter<L, PORTS>);

// SAFETY: the view lends only the links and changes only addresses, and nothing that a link does or
// that comes over it is trusted.
unsafe impl<L: Link, const PORTS: usize> View for Adapter<L, PORTS> {
    type View<'a>
        = AdapterView<'a, L, PORTS>
    where
        Self: 'a;

    fn view(&mut self) -> Self::View<'_> {
        AdapterView(self)
    }
}

impl<'a, L> AdapterView<'a, L> {
    /// The link of an adapter with one port.
    pub fn link(self) -> &'a mut L {
        let [link] = self.links();
        link
    }
}

impl<'a, L, const PORTS: usize> AdapterView<'a, L, PORTS> {
    /// What the adapter has sent, received and dropped, on all of its ports.
    pub fn counters(&self) -> Counters {
        self.0.engine.env.counters
    }

    /// The links, from port 1's on.
    pub fn links(self) -> &'a mut [L; PORTS] {
        &mut self.0.links
    }

    /// Gives a port another address, and says at which index of its GID table. Index 0 is only for an
    /// IPv6 link-local one.
    ///
    /// # Errors
    ///
    /// `AddressInUse` if the port has it, `InsufficientResources` if it has as many as
    /// [`Config::with_addresses`](crate::Config::with_addresses) allows, and `InvalidParameter` for an
    /// address that no single host can have.
    pub fn add_address(&mut self, port: Port, address: impl Into<HostAddress>) -> Result<u32> {
        let port = self.0.engine.ports.get_mut(port)?;
        let slot = port.interface.add_address(address.into())?;
        port.changes |= PortEvents::GID;
        Ok(u32::try_from(slot).unwrap_or(u32::MAX))
    }

    /// Takes an address from a port. QPs whose paths start there behave as if their cable had been
    /// pulled, until it is added again.
    ///
    /// # Errors
    ///
    /// `InvalidAddress` if the port does not have it.
    pub fn remove_address(&mut self, port: Port, ip: IpAddr) -> Result<()> {
        let port = self.0.engine.ports.get_mut(port)?;
        port.interface.remove_address(ip).map(|()| port.changes |= PortEvents::GID)
    }

    /// Sets an entry of a port's P_Key table, also for the QPs that have it. 0 empties it.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for an index beyond [`Config::with_pkeys`](crate::Config::with_pkeys).
    pub fn set_pkey(&mut self, port: Port, index: u16, pkey: Pkey) -> Result<()> {
        self.0.engine.set_pkey(port, index, pkey)
    }
}
