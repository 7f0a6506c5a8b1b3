//! Finds the board's devices and starts them.

use virtio_drivers::device::rng::VirtIORng;
use virtio_drivers::transport::mmio::MmioTransport;
use virtio_drivers::transport::{DeviceType, Transport};

use super::dma::StaticDma;
use crate::machine::virtio::take_virtio_devices;
use crate::{Error, Nic};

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
        let (mut net, mut rng) = (None, None);
        for (slot, transport) in take_virtio_devices().ok_or(Error::Taken)? {
            match transport.device_type() {
                DeviceType::Network => net = Some((slot, transport)),
                DeviceType::EntropySource => rng = Some(transport),
                _ => {}
            }
        }
        let (slot, net) = net.ok_or(Error::Missing("virtio-net-device"))?;
        Ok(Self { seed: read_seed(rng)?, nic: Nic::new(slot, net, mtu)? })
    }
}

/// In place of [`Board::take`], for a board that has no virtio NIC.
#[cfg(feature = "connectx")]
pub(crate) fn take_seed() -> Result<[u8; 16], Error> {
    let mut devices = take_virtio_devices().ok_or(Error::Taken)?.map(|(_, device)| device);
    read_seed(devices.find(|device| device.device_type() == DeviceType::EntropySource))
}

fn read_seed(transport: Option<MmioTransport<'static>>) -> Result<[u8; 16], Error> {
    let transport = transport.ok_or(Error::Missing("virtio-rng-device"))?;
    let mut rng = VirtIORng::<StaticDma, _>::new(transport)?;
    let mut seed = [0; 16];
    let mut filled = 0;
    // The device may answer with fewer bytes than were asked for.
    while filled < seed.len() {
        filled += rng.request_entropy(&mut seed[filled..])?;
    }
    Ok(seed)
}
