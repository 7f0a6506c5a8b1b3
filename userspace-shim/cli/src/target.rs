//! The options that every subcommand has, and the device that they lead to.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bareverbs_shim::link::ShmLink;
use bareverbs_shim::{DeviceInfo, HostDevice, Options, SOFTWARE_ADAPTER};

use crate::interrupt;
use crate::link::Link;
use crate::output::Usage;
use crate::peer::unicast;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// How many loopback addresses are tried in search of a free one.
const TRIES: u32 = 256;

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub(crate) struct Target {
    /// The device, by name or GUID, or for vfio by PCI address [default: bareverbs0, the software adapter].
    #[arg(short, long, global = true)]
    pub(crate) device: Option<String>,
    /// The software adapter's link: shm[:FABRIC], udp[:PORT], tap[:NAME], packet[:INTERFACE],
    /// xdp[:INTERFACE[,QUEUE]] or qemu:LOCAL,REMOTE[,MTU]. Or vfio[:MTU], to drive a ConnectX
    /// [default: udp, and for run shm].
    #[arg(long, global = true)]
    pub(crate) link: Option<Link>,
    /// Use shared memory, apart from the processes that give another name. Short for --link shm:NAME.
    #[arg(long, global = true, value_name = "NAME")]
    fabric: Option<String>,
    /// This side's IP address [default: 127.0.0.1, or for a client one that reaches the server].
    #[arg(long, global = true, value_parser = unicast)]
    pub(crate) addr: Option<IpAddr>,
    /// Write the software adapter's frames to a pcap file.
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) pcap: Option<PathBuf>,
}

/// What a device is opened for, which decides its address unless one is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serve,
    Connect(IpAddr),
    Watch,
    Inspect,
}

impl Target {
    /// Settles which link is meant. A fabric implies shared memory, which may be the default too.
    pub(crate) fn resolve(mut self, defaults_to_shm: bool) -> Result<Self> {
        let text = match &self.fabric {
            Some(_) if self.link.is_some() && self.fabric() != Some(ShmLink::DEFAULT_FABRIC) => {
                return refuse("--fabric is for --link shm, with no name after it".into());
            }
            Some(name) => format!("shm:{name}"),
            None if defaults_to_shm && self.link.is_none() => "shm".into(),
            None => return Ok(self),
        };
        self.link = Some(text.parse().map_err(|error: io::Error| Usage(error.to_string()))?);
        Ok(self)
    }

    fn fabric(&self) -> Option<&str> {
        self.software_link()?.fabric()
    }

    /// The chosen device, or all of them.
    pub(crate) fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let mut devices = self.options(self.addr).devices()?;
        if let Some(wanted) = &self.device {
            devices.retain(|device| device.matches(wanted.as_str()));
            if devices.is_empty() {
                // Opening says best why it is not there.
                Options::new().open(wanted.as_str())?;
            }
        }
        Ok(devices)
    }

    /// Whether there are options that only opening a device can act on.
    pub(crate) fn needs_opening(&self) -> bool {
        self.link.is_some() || self.addr.is_some() || self.pcap.is_some()
    }

    /// Lends the chosen device for a moment, or each in turn.
    pub(crate) fn inspect_each<T>(
        &self,
        look: impl Fn(&mut HostDevice) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.is_card() {
            return Ok(vec![use_up(self.open(Purpose::Inspect)?, look)?]);
        }
        self.devices()?.iter().map(|device| self.inspect(device, &look)).collect()
    }

    /// Lends one of [`devices`](Self::devices) for a moment.
    pub(crate) fn inspect<T>(
        &self,
        device: &DeviceInfo,
        look: impl FnOnce(&mut HostDevice) -> Result<T>,
    ) -> Result<T> {
        // Among all devices, the options are the software adapter's alone.
        let device = match self.device {
            None if !device.is_software_adapter() => Options::new().open(device.name())?,
            _ => self.open(Purpose::Inspect)?,
        };
        use_up(device, look)
    }

    /// Lends the chosen device to work that an interrupt may end.
    pub(crate) fn run(
        &self,
        purpose: Purpose,
        work: impl FnOnce(&mut HostDevice) -> Result<()>,
    ) -> Result<()> {
        let device = self.open(purpose)?;
        interrupt::watch(&device)?;
        use_up(device, work)
    }

    pub(crate) fn listening_address(&self) -> Result<IpAddr> {
        match (self.addr, self.kernel_device()?) {
            (None, Some(name)) => refuse(format!("a server on {name} needs --addr")),
            (address, _) => Ok(address.unwrap_or(LOOPBACK)),
        }
    }

    /// The name of the chosen device, if it is one of the kernel's.
    fn kernel_device(&self) -> Result<Option<String>> {
        if self.is_card() || self.device.as_ref().is_none_or(|name| name == SOFTWARE_ADAPTER) {
            return Ok(None);
        }
        let chosen = self.devices()?.into_iter().next();
        Ok(chosen.filter(|device| !device.is_software_adapter()).map(|device| device.name().into()))
    }

    fn open(&self, purpose: Purpose) -> Result<HostDevice> {
        match self.kernel_device()? {
            Some(name) => self.open_kernel_device(&name, purpose),
            None => self.open_own_adapter(purpose),
        }
    }

    /// The one that this process drives.
    pub(crate) fn open_own_adapter(&self, purpose: Purpose) -> Result<HostDevice> {
        if self.is_card() { self.open_card(purpose) } else { self.open_software_adapter(purpose) }
    }

    fn open_kernel_device(&self, name: &str, purpose: Purpose) -> Result<HostDevice> {
        let only_software = |option| format!("{option} is for {SOFTWARE_ADAPTER}, not for {name}");
        match (self.addr, purpose) {
            _ if self.link.is_some() => refuse(only_software("--link")),
            _ if self.pcap.is_some() => refuse(only_software("--pcap")),
            (Some(_), Purpose::Watch | Purpose::Inspect) => refuse(format!(
                "--addr has no effect here: the kernel sets the addresses of {name}"
            )),
            (Some(address), Purpose::Connect(peer)) if source_for(peer)? != address => {
                refuse(format!("on {name} the route to {peer} sets the address: leave --addr out"))
            }
            _ => Ok(Options::new().open(name)?),
        }
    }

    fn open_software_adapter(&self, purpose: Purpose) -> Result<HostDevice> {
        let open = |address| self.options(Some(address)).open(SOFTWARE_ADAPTER);
        let own_station = self.software_link().filter(|link| !link.uses_host_address());
        let is_shared = self.fabric().is_some();
        let opened = match (self.addr, own_station, purpose) {
            (None, _, Purpose::Connect(peer)) if is_shared => open(peer),
            (address, ..) if is_shared => open(address.unwrap_or(LOOPBACK)),
            (Some(address), _, Purpose::Connect(peer)) if address == peer => {
                return refuse(format!("{peer} is the server's address: give --addr another"));
            }
            (Some(address), ..) => open(address),
            (None, Some(link), _) => {
                return refuse(format!("--link {link} needs --addr, with a free address on it"));
            }
            (None, None, Purpose::Serve) => open(LOOPBACK),
            (None, None, Purpose::Inspect) => first_free(spare_loopbacks(Some(LOOPBACK)), open),
            (None, None, Purpose::Watch) => first_free(spare_loopbacks(None), open),
            (None, None, Purpose::Connect(peer)) => {
                ensure!(
                    peer.is_ipv4(),
                    "{peer} is IPv6, which only the shm, tap and qemu links carry"
                );
                match source_for(peer)? {
                    // The server is on this machine, and has that address to itself.
                    source if source.is_loopback() || source == peer => {
                        first_free(spare_loopbacks(None).filter(|&spare| spare != peer), open)
                    }
                    source => open(source),
                }
            }
        };
        Ok(opened?)
    }

    pub(crate) fn options(&self, address: Option<IpAddr>) -> Options {
        let options = address.into_iter().fold(Options::new(), Options::with_address);
        let options = self.software_link().into_iter().cloned().fold(options, Options::with_link);
        self.pcap.iter().fold(options, Options::with_capture)
    }
}

pub(crate) fn refuse<T>(why: String) -> Result<T> {
    Err(Usage(why).into())
}

/// Lends `device` and then closes it. A capture that could not be written is a failure.
pub(crate) fn use_up<T>(
    mut device: HostDevice,
    work: impl FnOnce(&mut HostDevice) -> Result<T>,
) -> Result<T> {
    let outcome = work(&mut device);
    device.close();
    let captured = device.adapter().map_or(Ok(()), |adapter| adapter.link().end_capture());
    outcome.and_then(|product| Ok(captured.map(|()| product)?))
}

/// The address that the route to `peer` starts from. Finding it sends nothing.
fn source_for(peer: IpAddr) -> Result<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let find = || {
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect((peer, 1))?;
        socket.local_addr()
    };
    Ok(find().with_context(|| format!("no route to {peer}"))?.ip())
}

/// `first`, and then addresses in 127.255.0.0/16, where nobody is likely to want a server.
fn spare_loopbacks(first: Option<IpAddr>) -> impl Iterator<Item = IpAddr> {
    let base = Ipv4Addr::new(127, 255, 0, 1).to_bits();
    let spare = move |step| Ipv4Addr::from_bits(base + (std::process::id() + step) % 0xfffe).into();
    first.into_iter().chain((0..TRIES).map(spare))
}

fn first_free(
    addresses: impl Iterator<Item = IpAddr>,
    open: impl Fn(IpAddr) -> io::Result<HostDevice>,
) -> io::Result<HostDevice> {
    let mut outcome = Err(ErrorKind::AddrInUse.into());
    for address in addresses {
        outcome = open(address);
        if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
            break;
        }
    }
    outcome
}
