//! `--link vfio`: a ConnectX that this process drives itself.

use std::time::Duration;

use anyhow::Result;
use bareverbs::{Port, PortState, Status};
use bareverbs_shim::link::LinkSpec;
use bareverbs_shim::{AnyDevice, HostDevice, Options};

use crate::link::Link;
use crate::target::{Purpose, Target, refuse};

/// Opening resets the card, after which its link has to train again.
const LINK_TIME: Duration = Duration::from_secs(20);

impl Target {
    pub(crate) fn is_card(&self) -> bool {
        matches!(self.link, Some(Link::Vfio { .. }))
    }

    pub(crate) fn software_link(&self) -> Option<&LinkSpec> {
        match &self.link {
            Some(Link::Software(spec)) => Some(spec),
            _ => None,
        }
    }

    /// Waits a while for the link too, unless its coming is what is to be watched.
    pub(crate) fn open_card(&self, purpose: Purpose) -> Result<HostDevice> {
        let (pci_address, address) = match (&self.device, self.addr) {
            _ if self.pcap.is_some() => {
                return refuse(
                    "--pcap cannot see what a card sends: capture at the peer or the switch".into(),
                );
            }
            (None, _) => {
                return refuse("--link vfio needs --device, with the card's PCI address".into());
            }
            (_, None) => {
                return refuse(
                    "--link vfio needs --addr, with a free address on the card's network".into(),
                );
            }
            (Some(pci_address), Some(address)) => (pci_address, address),
        };
        let mut options = Options::new().with_address(address);
        if let Some(Link::Vfio { mtu: Some(mtu) }) = self.link {
            options = options.with_link_mtu(mtu);
        }
        let mut device = options.open_vfio(pci_address)?;
        let is_up = |device: &mut AnyDevice| {
            Ok((device.query_port(Port::FIRST)?.state() == PortState::Active).then_some(()))
        };
        match device.wait(if purpose == Purpose::Watch { Duration::ZERO } else { LINK_TIME }, is_up)
        {
            Err(error) if error.status() != Status::Timeout => Err(error.into()),
            _ => Ok(device),
        }
    }
}
