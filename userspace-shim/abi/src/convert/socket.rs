//! Socket addresses.

use std::ffi::c_int;
use std::mem;
use std::net::{SocketAddr, SocketAddrV6};

use libc::{sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage};
use rustix::net::SocketAddrAny;

use crate::failure::{Failure, Result};

/// `None` for null, and for an address of no family.
///
/// # Safety
///
/// `address` is null, or as long as its family says.
pub(crate) unsafe fn from_c(address: *const sockaddr) -> Result<Option<SocketAddr>> {
    if address.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller vouches for the length.
    unsafe {
        Ok(match c_int::from((&raw const (*address).sa_family).read_unaligned()) {
            libc::AF_UNSPEC => None,
            libc::AF_INET => {
                let v4 = address.cast::<sockaddr_in>().read_unaligned();
                Some((v4.sin_addr.s_addr.to_ne_bytes(), u16::from_be(v4.sin_port)).into())
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<sockaddr_in6>().read_unaligned();
                let whole = SocketAddrV6::new(
                    v6.sin6_addr.s6_addr.into(),
                    u16::from_be(v6.sin6_port),
                    0,
                    0,
                );
                Some((whole.ip().to_canonical(), whole.port()).into())
            }
            _ => return Err(Failure::new(libc::EAFNOSUPPORT, "the address is not IPv4 or IPv6")),
        })
    }
}

pub(crate) fn to_storage(address: SocketAddr) -> sockaddr_storage {
    let any = SocketAddrAny::from(address);
    // SAFETY: zeros are an address of no family, and every address fits in the storage.
    unsafe {
        let mut storage: sockaddr_storage = mem::zeroed();
        (&raw mut storage).cast::<u8>().copy_from(any.as_ptr().cast(), any.addr_len() as usize);
        storage
    }
}
