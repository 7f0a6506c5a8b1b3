//! Naming a link in text.

use std::net::IpAddr;
use std::str::FromStr;
use std::{fmt, io};

use bareverbs_hal::wire::Udp;

use super::carrier::check_name;
use super::ethernet::{STANDARD_MTU, mac_for};
use super::refusal::{invalid, ipv4_station, station};
use super::{
    HostLink, PacketLink, QemuLink, ShmLink, TapLink, UdpLink, XdpLink, packet, qemu, shm,
};

/// Which link to open, as a command line or a configuration file names it.
///
/// | Text | Link |
/// |---|---|
/// | `shm`, `shm:FABRIC` | [`ShmLink`], on the fabric `default` unless given |
/// | `udp`, `udp:PORT` | [`UdpLink`], on port 4791 unless given. This is the default. |
/// | `tap`, `tap:NAME` | [`TapLink`], on a new interface unless one has that name |
/// | `packet`, `packet:INTERFACE` | [`PacketLink`], on the interface whose subnet holds the address unless given |
/// | `xdp`, `xdp:INTERFACE`, `xdp:INTERFACE,QUEUE` | [`XdpLink`], on the same interface as `packet`, and on queue 0 unless given |
/// | `qemu:LOCAL,REMOTE`, `qemu:LOCAL,REMOTE,MTU` | [`QemuLink`], with an MTU of 1500 unless given |
///
/// ```
/// use bareverbs_shim::link::LinkSpec;
///
/// assert_eq!("udp:4791".parse::<LinkSpec>()?, LinkSpec::default());
/// assert_eq!("packet:eth0".parse::<LinkSpec>()?.to_string(), "packet:eth0");
/// assert!("udp:many".parse::<LinkSpec>().is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinkSpec(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Shm { fabric: String },
    Udp { port: u16 },
    Tap { name: Option<String> },
    Packet { interface: Option<String> },
    Xdp { interface: Option<String>, queue: u32 },
    Qemu { local: String, remote: String, mtu: usize },
}

impl LinkSpec {
    /// Whether the adapter takes one of this machine's addresses, as on UDP and shared memory, where
    /// 127.0.0.1 will do. On the other links it is a station of its own, and needs an address that is free.
    pub const fn uses_host_address(&self) -> bool {
        matches!(self.0, Kind::Shm { .. } | Kind::Udp { .. })
    }

    /// The name of its fabric, if it is the shared-memory link, where adapters can share an address.
    pub fn fabric(&self) -> Option<&str> {
        if let Kind::Shm { fabric } = &self.0 { Some(fabric) } else { None }
    }

    /// Opens the link for an adapter that will have `address`. Its MAC address is `02:00` followed
    /// by the last four bytes of that.
    ///
    /// # Errors
    ///
    /// Those of the link's own `open`, each of which is one line that says what to do. Also
    /// `Unsupported` for IPv6 on a UDP, packet or XDP link; and for the last two, `AddrInUse` if the
    /// host has the address, and `NotFound` or `InvalidInput` if no interface is named and none or
    /// several suit.
    pub fn open(&self, address: IpAddr) -> io::Result<HostLink> {
        let mac = mac_for(station(address)?);
        let find = |link, named: &Option<String>| {
            packet::interface_for(link, ipv4_station(address)?, named.as_deref())
        };
        Ok(match &self.0 {
            Kind::Shm { fabric } => ShmLink::open(fabric, address)?.into(),
            Kind::Udp { port } => UdpLink::open(address, *port)?.into(),
            Kind::Tap { name } => TapLink::open(name.as_deref(), mac)?.into(),
            Kind::Packet { interface } => {
                PacketLink::open(&find("packet", interface)?, mac)?.into()
            }
            Kind::Xdp { interface, queue } => {
                XdpLink::open(&find("xdp", interface)?, *queue, mac)?.into()
            }
            Kind::Qemu { local, remote, mtu } => QemuLink::open(local, remote, mac, *mtu)?.into(),
        })
    }
}

impl Default for LinkSpec {
    fn default() -> Self {
        Self(Kind::Udp { port: Udp::ROCE_PORT })
    }
}

impl FromStr for LinkSpec {
    /// Of the kind `InvalidInput`.
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let (kind, rest) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let name = || rest.map(|name| check_name(name).map(|()| name.to_owned())).transpose();
        Ok(Self(match kind {
            "shm" => {
                let fabric = rest.unwrap_or(ShmLink::DEFAULT_FABRIC);
                shm::check_fabric(fabric).map(|()| Kind::Shm { fabric: fabric.into() })?
            }
            "udp" => Kind::Udp { port: rest.map_or(Ok(Udp::ROCE_PORT), parse_port)? },
            "tap" => Kind::Tap { name: name()? },
            "packet" => Kind::Packet { interface: name()? },
            "xdp" => rest.map_or(Ok(Kind::Xdp { interface: None, queue: 0 }), parse_xdp)?,
            "qemu" => parse_qemu(rest.unwrap_or_default())?,
            _ => {
                return Err(invalid(format!(
                    "{text:?} is not a link: give shm[:FABRIC], udp[:PORT], tap[:NAME], \
                     packet[:INTERFACE], xdp[:INTERFACE[,QUEUE]] or qemu:LOCAL,REMOTE[,MTU]"
                )));
            }
        }))
    }
}

fn parse_port(text: &str) -> io::Result<u16> {
    let port = text.parse().ok().filter(|&port| port != 0);
    port.ok_or_else(|| invalid(format!("{text:?} is not a UDP port: give 1 to 65535")))
}

/// A name that has a comma must be followed by its queue.
fn parse_xdp(text: &str) -> io::Result<Kind> {
    let (name, queue) = text.rsplit_once(',').unwrap_or((text, "0"));
    check_name(name)?;
    let usage = || invalid(format!("{queue:?} is not a queue: give its number, from 0 to 65535"));
    let queue = queue.parse::<u16>().map_err(|_| usage())?.into();
    Ok(Kind::Xdp { interface: Some(name.to_owned()), queue })
}

fn parse_qemu(text: &str) -> io::Result<Kind> {
    let usage = || invalid("a QEMU link needs two socket paths: give qemu:LOCAL,REMOTE[,MTU]");
    let (local, remote, mtu) = match text.split(',').collect::<Vec<_>>()[..] {
        ["", ..] | [_, "", ..] => return Err(usage()),
        [local, remote] => (local, remote, STANDARD_MTU),
        [local, remote, mtu] => (local, remote, mtu.parse().map_err(|_| usage())?),
        _ => return Err(usage()),
    };
    qemu::check_mtu(mtu)?;
    Ok(Kind::Qemu { local: local.to_owned(), remote: remote.to_owned(), mtu })
}

impl fmt::Display for LinkSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&match &self.0 {
            Kind::Shm { fabric } if fabric == ShmLink::DEFAULT_FABRIC => "shm".to_owned(),
            Kind::Shm { fabric } => format!("shm:{fabric}"),
            Kind::Udp { port: Udp::ROCE_PORT } => "udp".to_owned(),
            Kind::Udp { port } => format!("udp:{port}"),
            Kind::Tap { name: None } => "tap".to_owned(),
            Kind::Tap { name: Some(name) } => format!("tap:{name}"),
            Kind::Packet { interface: None } => "packet".to_owned(),
            Kind::Packet { interface: Some(name) } => format!("packet:{name}"),
            Kind::Xdp { interface: None, .. } => "xdp".to_owned(),
            Kind::Xdp { interface: Some(name), queue: 0 } if !name.contains(',') => {
                format!("xdp:{name}")
            }
            Kind::Xdp { interface: Some(name), queue } => format!("xdp:{name},{queue}"),
            Kind::Qemu { local, remote, mtu: STANDARD_MTU } => format!("qemu:{local},{remote}"),
            Kind::Qemu { local, remote, mtu } => format!("qemu:{local},{remote},{mtu}"),
        })
    }
}
