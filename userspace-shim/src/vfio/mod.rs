//! A ConnectX that Linux has handed to this process through VFIO, as a board for its driver.

mod bar;
mod dma;
mod function;
mod iova;
pub(crate) mod sys;
mod sysfs;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bareverbs::{Arena, Device, Status};
use bareverbs_hal::HostAddress;
use bareverbs_mlx5::{Config, ConnectX};
use embedded_hal::delay::DelayNs;

use self::bar::Bar;
use self::dma::IommuDma;
use self::function::Function;
pub(crate) use self::sysfs::Identity;
use self::sysfs::{PciAddress, Slot};

pub(crate) type Card = Device<ConnectX<Bar, IommuDma, Sleep>>;

pub(crate) struct Opened {
    pub(crate) device: Card,
    pub(crate) identity: Identity,
    /// An eventfd that counts the card's interrupts.
    pub(crate) interrupts: OwnedFd,
}

/// Resets and starts the card at `pci_address`, which becomes the device's name.
pub(crate) fn open(
    pci_address: &str,
    address: HostAddress,
    seed: [u8; 16],
    config: Config,
) -> io::Result<Opened> {
    let name: PciAddress = pci_address.parse()?;
    let slot = Slot::find(Path::new("/sys"), name)?;
    let function = Arc::new(Function::open(&slot)?);
    let (bar, dma) = (Bar::map(Arc::clone(&function))?, IommuDma::new(Arc::clone(&function))?);
    let interrupts = function.route_interrupt()?;
    function.set_bus_master(true)?;

    let config = config.with_name(&name.to_string());
    let opened = bareverbs_mlx5::open(bar, dma, Sleep, address, seed, &config, Arena::heap());
    let device = opened.map_err(|error| {
        let advice = match error.status() {
            Status::Timeout | Status::DeviceRemoved => "; see what `dmesg` says of it",
            _ => "",
        };
        io::Error::new(
            io::Error::from(error).kind(),
            format!("cannot start {name}: {error}{advice}"),
        )
    })?;
    Ok(Opened { device, identity: slot.identity, interrupts })
}

/// Passes the time while the card runs a command.
pub(crate) struct Sleep;

impl DelayNs for Sleep {
    fn delay_ns(&mut self, nanos: u32) {
        std::thread::sleep(Duration::from_nanos(nanos.into()));
    }
}

/// For an error that no advice fits.
fn cannot(action: impl std::fmt::Display, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}
