//! The machine's network interfaces.

use std::ffi::CStr;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::{io, iter, mem, ptr};

use libc::{c_int, ifreq};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};

use super::check;

/// The most bytes in an interface's name.
pub(crate) const MAX_NAME: usize = libc::IFNAMSIZ - 1;

/// An interface. It is held by its index, since its name can change.
pub(crate) struct Interface {
    /// Any socket serves for asking, and keeps to the network namespace that it was made in.
    socket: OwnedFd,
    index: u32,
}

impl Interface {
    pub(crate) fn named(name: &str) -> Result<Self, Errno> {
        let socket =
            socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        Ok(Self { index: netdevice::name_to_index(&socket, name)?, socket })
    }

    pub(crate) const fn index(&self) -> u32 {
        self.index
    }

    pub(crate) fn mtu(&self) -> Result<usize, Errno> {
        let answer = self.ask(libc::SIOCGIFMTU as _)?;
        // SAFETY: the union was zeroed whole, and any bytes are a valid integer.
        Ok(unsafe { answer.ifr_ifru.ifru_mtu }.unsigned_abs() as usize)
    }

    pub(crate) fn is_ethernet(&self) -> Result<bool, Errno> {
        let answer = self.ask(libc::SIOCGIFHWADDR as _)?;
        // SAFETY: the union was zeroed whole, and any bytes are a valid address.
        Ok(unsafe { answer.ifr_ifru.ifru_hwaddr }.sa_family == libc::ARPHRD_ETHER)
    }

    /// Its `IFF_` flags.
    pub(crate) fn flags(&self) -> Result<c_int, Errno> {
        let answer = self.ask(libc::SIOCGIFFLAGS as _)?;
        // SAFETY: the union was zeroed whole, and any bytes are a valid integer.
        Ok(unsafe { answer.ifr_ifru.ifru_flags }.into())
    }

    pub(crate) fn bring_up(&self) -> Result<(), Errno> {
        let mut request = self.request()?;
        request.ifr_ifru.ifru_flags = (self.flags()? | libc::IFF_UP) as _;
        ioctl(self.socket.as_fd(), libc::SIOCSIFFLAGS as _, request).map(drop)
    }

    fn ask(&self, question: libc::Ioctl) -> Result<ifreq, Errno> {
        ioctl(self.socket.as_fd(), question, self.request()?)
    }

    fn request(&self) -> Result<ifreq, Errno> {
        Ok(request(netdevice::index_to_name_inlined(&self.socket, self.index)?.as_str()))
    }
}

fn request(name: &str) -> ifreq {
    // SAFETY: it holds only integers and raw pointers, for which zero is valid.
    let mut request: ifreq = unsafe { mem::zeroed() };
    let bytes = name.bytes().take(MAX_NAME);
    request.ifr_name.iter_mut().zip(bytes).for_each(|(to, from)| *to = from as _);
    request
}

fn ioctl(fd: BorrowedFd<'_>, code: libc::Ioctl, mut request: ifreq) -> Result<ifreq, Errno> {
    // SAFETY: each code that this module uses reads or writes one `ifreq`, and follows no pointer.
    check(unsafe { libc::ioctl(fd.as_raw_fd(), code, &raw mut request) })?;
    Ok(request)
}

/// Attaches an open `/dev/net/tun` to a TAP, which is made if need be. Gives its name, in which the
/// kernel has put a number for any `%d`.
pub(crate) fn attach_tap(device: BorrowedFd<'_>, name: &str) -> Result<String, Errno> {
    let mut request = request(name);
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as _;
    let name = ioctl(device, libc::TUNSETIFF, request)?.ifr_name.map(|byte| byte.to_ne_bytes()[0]);
    Ok(CStr::from_bytes_until_nul(&name).map_err(|_| Errno::INVAL)?.to_string_lossy().into_owned())
}

/// An IPv4 address of an interface.
pub(crate) struct Address {
    pub(crate) interface: String,
    pub(crate) ip: Ipv4Addr,
    mask: Ipv4Addr,
    pub(crate) is_loopback: bool,
}

impl Address {
    pub(crate) fn subnet_holds(&self, ip: Ipv4Addr) -> bool {
        ip & self.mask == self.ip & self.mask
    }
}

/// All of the machine's IPv4 addresses.
pub(crate) fn addresses() -> io::Result<Vec<Address>> {
    let mut list = ptr::null_mut();
    // SAFETY: it writes one pointer.
    check(unsafe { libc::getifaddrs(&mut list) })?;
    // SAFETY: each pointer in the list is null or valid until the list is freed, which is after the
    // last use. Names end in a zero, and an address of the family `AF_INET` is a `sockaddr_in`.
    unsafe {
        let ipv4 = |address: *mut libc::sockaddr| {
            address.as_ref().filter(|address| c_int::from(address.sa_family) == libc::AF_INET)?;
            let bits = address.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr;
            Some(Ipv4Addr::from_bits(u32::from_be(bits)))
        };
        let entries = iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref());
        let addresses = entries.filter_map(|entry| {
            let (ip, mask) = (ipv4(entry.ifa_addr)?, ipv4(entry.ifa_netmask)?);
            let label = CStr::from_ptr(entry.ifa_name).to_string_lossy();
            // An alias is labelled `eth0:1`.
            let interface = label.split(':').next()?.to_owned();
            let is_loopback = entry.ifa_flags & libc::IFF_LOOPBACK as u32 != 0;
            Some(Address { interface, ip, mask, is_loopback })
        });
        let addresses = addresses.collect();
        libc::freeifaddrs(list);
        Ok(addresses)
    }
}
