//! Listing devices and opening one, whichever provider it belongs to.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use bareverbs::{Arena, Capacity, DeviceSelector, Gid, Guid, Port};
use bareverbs_hal::HostAddress;
use bareverbs_roce::Config;
use rustix::rand::{GetRandomFlags, getrandom};

use super::clock::now;
use super::descriptor::Source;
use super::device::{HostDevice, Kind};
use crate::link::{LinkSpec, mac_for, station};
use crate::rdma_core::{self, umad};
use crate::vfio;

/// The name of the software adapter, which every machine has.
pub const SOFTWARE_ADAPTER: &str = "bareverbs0";

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// A host has memory to spare, and often more peers than a board.
const NEIGHBOURS: usize = 256;
/// So that a card's view can add some.
const CARD_ADDRESSES: usize = 4;

/// The software adapter, and then the kernel's devices if rdma-core is installed.
///
/// # Errors
///
/// If rdma-core is there and cannot list its devices.
pub fn devices() -> io::Result<Vec<DeviceInfo>> {
    Options::new().devices()
}

/// Opens a device by its name or GUID, with the default [`Options`].
///
/// # Errors
///
/// Those of [`Options::open`].
pub fn open<'a>(device: impl Into<DeviceSelector<'a>>) -> io::Result<HostDevice> {
    Options::new().open(device)
}

/// A device that can be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    name: String,
    guid: Guid,
}

impl DeviceInfo {
    /// Its name, such as `bareverbs0` or `mlx5_0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its node GUID. The software adapter's follows from its address.
    pub const fn node_guid(&self) -> Guid {
        self.guid
    }

    /// Whether it is the software adapter, and so takes a link, an address and a capture.
    pub fn is_software_adapter(&self) -> bool {
        self.name == SOFTWARE_ADAPTER
    }

    /// Whether `selector` is its name or its GUID, which may be given as text too.
    pub fn matches<'a>(&self, selector: impl Into<DeviceSelector<'a>>) -> bool {
        match selector.into() {
            DeviceSelector::Name(name) => name == self.name || name.parse() == Ok(self.guid),
            selector => selector == self.guid.into(),
        }
    }
}

/// How to open a device.
///
/// ```no_run
/// use bareverbs::Capacity;
/// use bareverbs_shim::Options;
///
/// let device = Options::new()
///     .with_capacity(Capacity::host().with_qps(4096))
///     .with_link("packet:eth1".parse()?)
///     .with_address([192, 0, 2, 7])
///     .with_capture("rdma.pcap")
///     .open("bareverbs0")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    capacity: Capacity,
    /// What the program has set, which a device refuses if it has no use for it.
    chosen: Wiring,
    /// What the environment has set, which such a device ignores.
    pub(super) inherited: Wiring,
    has_link_local: bool,
    ack_delay: Duration,
    link_mtu: Option<u16>,
}

/// How the software adapter reaches its peers.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Wiring {
    pub(super) link: Option<LinkSpec>,
    pub(super) address: Option<IpAddr>,
    pub(super) capture: Option<PathBuf>,
    /// The probability, and the seed.
    pub(super) loss: Option<(f64, u64)>,
}

impl Wiring {
    const UNSET: Self = Self { link: None, address: None, capture: None, loss: None };

    /// The link, and the adapter's address there.
    pub(super) fn station(&self) -> io::Result<(LinkSpec, IpAddr)> {
        let spec = self.link.clone().unwrap_or_default();
        let address = self.address.or(spec.uses_host_address().then_some(LOOPBACK));
        let address = address.ok_or_else(|| {
            let message = format!("the link {spec} needs an address: give a free one on it");
            io::Error::new(ErrorKind::InvalidInput, message)
        })?;
        Ok((spec, address))
    }
}

impl Options {
    /// [`Capacity::host`], and for the software adapter UDP on 127.0.0.1 with no capture.
    pub const fn new() -> Self {
        Self {
            capacity: Capacity::host(),
            chosen: Wiring::UNSET,
            inherited: Wiring::UNSET,
            has_link_local: false,
            ack_delay: Duration::ZERO,
            link_mtu: None,
        }
    }

    /// Sets how many of each thing the device has room for. Its own limits lower this.
    #[must_use]
    pub const fn with_capacity(mut self, capacity: Capacity) -> Self {
        self.capacity = capacity;
        self
    }

    /// Sets the software adapter's link. Any but UDP and shared memory needs an address too.
    #[must_use]
    pub fn with_link(mut self, link: LinkSpec) -> Self {
        self.chosen.link = Some(link);
        self
    }

    /// Sets the address of the software adapter or of a card. On UDP it is one of this machine's, and
    /// each open adapter needs its own; all of 127.0.0.0/8 will do.
    #[must_use]
    pub fn with_address(mut self, address: impl Into<IpAddr>) -> Self {
        self.chosen.address = Some(address.into());
        self
    }

    /// Makes the software adapter write its frames to a new pcap file.
    #[must_use]
    pub fn with_capture(mut self, path: impl Into<PathBuf>) -> Self {
        self.chosen.capture = Some(path.into());
        self
    }

    /// Makes the software adapter's link [lose frames](crate::link::HostLink::with_loss).
    #[must_use]
    pub const fn with_loss(mut self, probability: f64, seed: u64) -> Self {
        self.chosen.loss = Some((probability, seed));
        self
    }

    /// Sets whether the software adapter has an IPv6 link-local address as GID 0, as Soft-RoCE does.
    /// Otherwise that entry is empty. Its IPv4 address is GID 1 either way, and UDP carries only that.
    #[must_use]
    pub const fn with_link_local(mut self, has_link_local: bool) -> Self {
        self.has_link_local = has_link_local;
        self
    }

    /// Sets the software adapter's [delay for acknowledgements](Config::with_ack_delay); zero otherwise.
    #[must_use]
    pub const fn with_ack_delay(mut self, delay: Duration) -> Self {
        self.ack_delay = delay;
        self
    }

    /// Sets the largest IP packet on the link of a [card](Self::open_vfio), from 352 bytes up; 1500
    /// otherwise. That carries an RDMA MTU of 1024, and 4192 carries 4096.
    #[must_use]
    pub const fn with_link_mtu(mut self, bytes: u16) -> Self {
        self.link_mtu = Some(bytes);
        self
    }

    /// Like [`devices`], with the GUID that the software adapter has at this address.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for an address that no single host can have, and those of [`devices`].
    pub fn devices(&self) -> io::Result<Vec<DeviceInfo>> {
        let kernels = kernel_devices().or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(error),
        })?;
        Ok([self.software_adapter()?].into_iter().chain(kernels).collect())
    }

    /// Opens a device by its name or GUID.
    ///
    /// # Errors
    ///
    /// Each is one line that says what to do. `NotFound` if there is no such device, and
    /// `InvalidInput` if the options do not suit it; and those of [`LinkSpec::open`], such as
    /// `AddrInUse` and `PermissionDenied`.
    pub fn open<'a>(&self, device: impl Into<DeviceSelector<'a>>) -> io::Result<HostDevice> {
        self.refuse_link_mtu()?;
        let selector = device.into();
        if self.software_adapter()?.matches(selector) {
            return self.open_software_adapter();
        }
        let name = find_kernel_device(selector)?.name;
        self.suit_kernel_device(&name)?;
        let (device, source) = rdma_core::open(&name, &self.capacity)?;
        HostDevice::new(Kind::Kernel(Box::new(device)), Source::Level(source))
    }

    /// Opens one of the kernel's adapters for agents and queries only, through
    /// [libibumad](rdma_core::umad). That needs no verbs device, so it works under ibsim.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the options do not suit it, and those of [`umad::open`].
    pub fn open_management(&self, adapter: &str) -> io::Result<HostDevice> {
        self.refuse_link_mtu()?;
        self.suit_kernel_device(adapter)?;
        let (device, source) = umad::open(adapter, &self.capacity)?;
        HostDevice::new(Kind::Management(Box::new(device)), Source::Level(source))
    }

    /// Resets and opens a ConnectX-5 or later that is bound to vfio-pci, with [`bareverbs_mlx5`] as its
    /// driver. **That has been run on a model of the card only.**
    ///
    /// The card needs an address that is free on its network. Its link may come up only seconds later,
    /// with a `PortActive` event. Its memory, and all that is registered, counts as locked.
    ///
    /// ```no_run
    /// let options = bareverbs_shim::Options::new().with_address([192, 0, 2, 7]).with_link_mtu(4200);
    /// let mut device = options.open_vfio("0000:03:00.0")?;
    /// println!("{:?}", device.card().map(|card| card.mac()));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Each is one line that says what to do.
    ///
    /// | Kind | Why |
    /// |---|---|
    /// | `InvalidInput` | That is no PCI address, or the options do not suit a card. |
    /// | `NotFound` | There is no such device. |
    /// | `Unsupported` | It is no such card, or is behind no IOMMU. |
    /// | `ResourceBusy` | It is not bound to vfio-pci, its IOMMU group is shared, or another process has it. |
    /// | `PermissionDenied` | The group's file in `/dev/vfio` is another user's. |
    /// | `OutOfMemory` | The limit on locked memory is too low. |
    ///
    /// And those of [`bareverbs_mlx5::open`].
    pub fn open_vfio(&self, pci_address: &str) -> io::Result<HostDevice> {
        self.refuse_loss()?;
        let invalid = |why| Err(io::Error::new(ErrorKind::InvalidInput, why));
        let address = match self.wiring().address {
            _ if self.chosen.link.is_some() => {
                return invalid("a card has its own port, so it takes no link");
            }
            _ if self.chosen.capture.is_some() => {
                return invalid(
                    "a card's traffic cannot be captured here: capture at the peer or the switch",
                );
            }
            None => return invalid("a card needs an address: give a free one on its network"),
            Some(address) => address,
        };
        let config = bareverbs_mlx5::Config::new(self.capacity)
            .with_neighbours(NEIGHBOURS)
            .with_addresses(CARD_ADDRESSES);
        let config = self.link_mtu.map_or(config, |bytes| config.with_link_mtu(bytes));
        let vfio::Opened { device, identity, interrupts } =
            vfio::open(pci_address, address.into(), seed()?, config)?;
        HostDevice::new(Kind::Card(Box::new(device), identity), Source::Counter(interrupts))
    }

    pub(super) fn refuse_link_mtu(&self) -> io::Result<()> {
        let message = "only a card that is opened through VFIO takes a link MTU";
        self.link_mtu.map_or(Ok(()), |_| Err(io::Error::new(ErrorKind::InvalidInput, message)))
    }

    pub(super) fn suit_kernel_device(&self, name: &str) -> io::Result<()> {
        let Wiring { link, address, capture, .. } = &self.chosen;
        if link.is_some() || address.is_some() || capture.is_some() {
            let message =
                format!("{name} is the kernel's, so it takes no link, address or capture");
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        self.refuse_loss()
    }

    fn refuse_loss(&self) -> io::Result<()> {
        let message = "only the software adapter's link can lose frames on purpose";
        self.chosen.loss.map_or(Ok(()), |_| Err(io::Error::new(ErrorKind::InvalidInput, message)))
    }

    fn software_adapter(&self) -> io::Result<DeviceInfo> {
        let mac = mac_for(station(self.wiring().address.unwrap_or(LOOPBACK))?);
        let guid = Guid::new(u64::from_be_bytes(mac.eui64()));
        Ok(DeviceInfo { name: SOFTWARE_ADAPTER.into(), guid })
    }

    /// What the program has set, and otherwise what the environment has.
    pub(super) fn wiring(&self) -> Wiring {
        let (chosen, inherited) = (self.chosen.clone(), self.inherited.clone());
        Wiring {
            link: chosen.link.or(inherited.link),
            address: chosen.address.or(inherited.address),
            capture: chosen.capture.or(inherited.capture),
            loss: chosen.loss.or(inherited.loss),
        }
    }

    fn open_software_adapter(&self) -> io::Result<HostDevice> {
        let wiring = self.wiring();
        let (spec, address) = wiring.station()?;
        let mut link = spec.open(address)?;
        if let Some((probability, seed)) = wiring.loss {
            link = link.with_loss(probability, seed)?;
        }
        if let Some(path) = &wiring.capture {
            // Other processes have the same environment, and so share that file.
            link = if self.chosen.capture.is_none() {
                link.with_joint_capture(path)
            } else {
                link.with_capture(path)
            }?;
        }
        let source = link.as_fd().try_clone_to_owned()?;
        let config = Config::new(self.capacity)
            .with_name(SOFTWARE_ADAPTER)
            .with_neighbours(NEIGHBOURS)
            .with_ack_delay(self.ack_delay);
        let config = link.window().map_or(config, |packets| config.with_window(packets));
        let mut device = bareverbs_roce::open(link, address, seed()?, &config, Arena::heap())?;
        if self.has_link_local && device.query_gid(Port::FIRST, 0)? == Gid::ZERO {
            device.view().add_address(Port::FIRST, HostAddress::link_local(mac_for(address)))?;
            // To the program it was always there, so the event of its coming goes unseen.
            device.poll(now());
            while device.next_event().is_some() {}
        }
        HostDevice::new(Kind::Software(Box::new(device)), Source::Level(source))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// `NotFound` means that rdma-core is not installed.
fn kernel_devices() -> io::Result<Vec<DeviceInfo>> {
    let listed = rdma_core::devices()?.into_iter();
    Ok(listed.map(|it| DeviceInfo { name: it.name().to_string(), guid: it.node_guid() }).collect())
}

fn find_kernel_device(selector: DeviceSelector<'_>) -> io::Result<DeviceInfo> {
    let absent = |kind, why: String| {
        let wanted = match selector {
            DeviceSelector::Name(name) => name.to_owned(),
            DeviceSelector::Guid(guid) => guid.to_string(),
            other => format!("{other:?}"),
        };
        io::Error::new(kind, format!("there is no device \"{wanted}\": {why}"))
    };
    let devices = kernel_devices().map_err(|error| absent(error.kind(), error.to_string()))?;
    devices.iter().find(|device| device.matches(selector)).cloned().ok_or_else(|| {
        let names = [SOFTWARE_ADAPTER].into_iter().chain(devices.iter().map(DeviceInfo::name));
        absent(
            ErrorKind::NotFound,
            format!("this machine has {}", Vec::from_iter(names).join(", ")),
        )
    })
}

fn seed() -> io::Result<[u8; 16]> {
    let mut seed = [0; 16];
    // The kernel fills a request this small in one go.
    rustix::io::retry_on_intr(|| getrandom(&mut seed, GetRandomFlags::empty()))?;
    Ok(seed)
}
