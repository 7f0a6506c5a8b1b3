//! One PCI function, with an address space of the IOMMU to itself.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::event::{EventfdFlags, eventfd};
use vfio_bindings::bindings::vfio::VFIO_PCI_CONFIG_REGION_INDEX;

use super::cannot;
use super::sys::{Container, Device, Group};
use super::sysfs::{PciAddress, Slot};

const COMMAND: u64 = 4;
const MEMORY_SPACE: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;

/// Dropping it makes the kernel stop and reset the card, and then unpin all memory.
pub(super) struct Function {
    pub(super) address: PciAddress,
    pub(super) device: Device,
    _group: Group,
    pub(super) container: Container,
    /// Where the device's file has the configuration space.
    config: u64,
}

impl Function {
    /// Takes the function and resets it. It cannot reach memory yet.
    pub(super) fn open(slot: &Slot) -> io::Result<Self> {
        let address = slot.address;
        let group = Group(open_node(&slot.group, address)?);
        let container = Container(open_node("vfio", address)?);
        let grouping = |error| cannot(format_args!("take IOMMU group {}", slot.group), error);
        if !group.is_viable().map_err(grouping)? {
            return Err(slot.shared_group());
        }
        group.join(&container).map_err(grouping)?;
        container.choose_type_1().map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::PermissionDenied => {
                    "turn on interrupt remapping in the machine's firmware"
                }
                _ => "run `modprobe vfio_iommu_type1`, and see what `dmesg` says",
            };
            io::Error::new(
                error.kind(),
                format!("cannot use the IOMMU of {address}: {error}: {advice}"),
            )
        })?;

        let opening = |error| cannot(format_args!("open {address}"), error);
        let device = group.device(&CString::new(address.to_string())?).map_err(opening)?;
        let config = device.region(VFIO_PCI_CONFIG_REGION_INDEX).map_err(opening)?.offset;
        device.reset().map_err(|error| cannot(format_args!("reset {address}"), error))?;
        Ok(Self { address, device, _group: group, container, config })
    }

    /// Either way the registers stay reachable, since an access to a disabled BAR is a `SIGBUS`.
    pub(super) fn set_bus_master(&self, is_on: bool) -> io::Result<()> {
        let (file, at, mut old) = (&self.device.0, self.config + COMMAND, [0; 2]);
        let change = file.read_exact_at(&mut old, at).and_then(|()| {
            let others = u16::from_le_bytes(old) & !BUS_MASTER | MEMORY_SPACE;
            file.write_all_at(&(others | if is_on { BUS_MASTER } else { 0 }).to_le_bytes(), at)
        });
        change.map_err(|error| cannot(format_args!("configure {}", self.address), error))
    }

    /// An eventfd that MSI-X vector 0 signals.
    pub(super) fn route_interrupt(&self) -> io::Result<OwnedFd> {
        let route = || -> io::Result<_> {
            let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
            self.device.signal_on_interrupt(counter.as_fd()).map(|()| counter)
        };
        route().map_err(|error| cannot(format_args!("turn on MSI-X for {}", self.address), error))
    }
}

fn open_node(name: &str, address: PciAddress) -> io::Result<File> {
    let path = format!("/dev/vfio/{name}");
    File::options().read(true).write(true).open(&path).map_err(|error| {
        let why = match error.kind() {
            ErrorKind::PermissionDenied => {
                format!("no permission to open {path}: run as root, or `sudo chown $USER {path}`")
            }
            ErrorKind::ResourceBusy => {
                format!("{address} is in use: end the program that `fuser {path}` names")
            }
            ErrorKind::NotFound => {
                format!("there is no {path}: in a container, pass that device in")
            }
            _ => return cannot(format_args!("open {path}"), error),
        };
        io::Error::new(error.kind(), why)
    })
}
