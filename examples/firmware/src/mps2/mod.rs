//! The devices of the `mps2-an500` machine: a LAN9118, and the host for a source of entropy.

mod lan9118;

pub use lan9118::Nic;
use semihosting::fs::File;
use semihosting::io::Read;

use crate::Error;

/// What an adapter needs from the board.
pub struct Board {
    /// The Ethernet link.
    pub nic: Nic,
    /// Random bytes from the host, new on every boot.
    pub seed: [u8; 16],
}

impl Board {
    /// Starts the devices, with IP packets of up to `mtu` bytes on the link.
    ///
    /// # Errors
    ///
    /// If this is not the first call, `mtu` is outside [`Nic::MTUS`], or a device is absent or
    /// will not start.
    pub fn take(mtu: usize) -> Result<Self, Error> {
        let mut seed = [0; 16];
        let read = File::open(c"/dev/urandom").and_then(|mut file| file.read_exact(&mut seed));
        read.map_err(|_| Error::Device("the host's /dev/urandom"))?;
        Ok(Self { nic: Nic::new(mtu)?, seed })
    }
}
