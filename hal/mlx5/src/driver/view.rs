//! What programs can reach of the driver besides its verbs.

#![allow(unsafe_code)]

use core::fmt;

use bareverbs::provider::View;
use bareverbs::{Error, Port, PortEvents, Result, Status};
use bareverbs_hal::{Dma, Hca, HostAddress, MacAddr};
use embedded_hal::delay::DelayNs;

use super::ConnectX;
use super::state::Driver;
use crate::{Counters, FailedCommand};

/// What [`Device::view`](bareverbs::Device::view) gives for a [`ConnectX`].
pub struct ConnectXView<'a>(Driver<'a>);

// SAFETY: the view lends nothing, and only adds addresses.
unsafe impl<H: Hca, M: Dma, D: DelayNs + 'static> View for ConnectX<H, M, D> {
    type View<'a> = ConnectXView<'a>;

    fn view(&mut self) -> Self::View<'_> {
        ConnectXView(self.driver())
    }
}

impl ConnectXView<'_> {
    /// The port's MAC address.
    pub fn mac(&self) -> MacAddr {
        self.0.state.port.identity.mac
    }

    /// What the driver has given, refused and dropped. A lane's part counts once it is attached.
    pub fn counters(&self) -> Counters {
        let counters = self.0.card.counters;
        Counters {
            stray_reports: counters.stray_reports.wrapping_add(self.0.rings.strays),
            ..counters
        }
    }

    /// Why the driver has given the card up, if it has. The device is of no more use then.
    pub fn failure(&self) -> Option<Error> {
        self.0.card.ensure_alive().err()
    }

    /// The latest command that the firmware refused.
    pub fn failed_command(&self) -> Option<FailedCommand> {
        self.0.card.failed_command
    }

    /// The firmware's code for its latest complaint, such as 0x10 for heat; 0 if it has none.
    pub fn health_syndrome(&self) -> u8 {
        self.0.card.health_syndrome()
    }

    /// Gives the port another address, and says at which index of its GID table. Index 0 is only for
    /// an IPv6 link-local one. The event comes with the next poll.
    ///
    /// # Errors
    ///
    /// `AddressInUse` if the port has it, `InsufficientResources` if it has as many as the card or
    /// [`Config::with_addresses`](crate::Config::with_addresses) allows, and `InvalidParameter` for an
    /// address that no single host can have, or any port but the first.
    pub fn add_address(&mut self, port: Port, address: impl Into<HostAddress>) -> Result<u32> {
        if port != Port::FIRST {
            return Err(Error::new(Status::InvalidParameter, "port"));
        }
        let index = self.0.state.port.add_address(self.0.card, address.into())?;
        self.0.state.changes |= PortEvents::GID;
        Ok(u32::try_from(index).unwrap_or(u32::MAX))
    }
}

impl fmt::Debug for ConnectXView<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ConnectXView").field("counters", &self.counters()).finish_non_exhaustive()
    }
}
