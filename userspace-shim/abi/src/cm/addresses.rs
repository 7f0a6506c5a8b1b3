//! `rdma_getaddrinfo`.

use std::ffi::{c_char, c_int};
use std::net::SocketAddr;
use std::{mem, ptr};

use bareverbs::QpType;
use libc::sockaddr_storage;
use rustix::net::SocketAddrAny;

use crate::convert::socket::{from_c, to_storage};
use crate::entry::{Number, Out, Void, entries};
use crate::failure::{Result, given};
use crate::ffi::*;

/// One result.
#[repr(C)]
struct Info {
    c: rdma_addrinfo,
    /// Its source and its destination, each null or from a box. The program may change those in `c`.
    ends: [*mut sockaddr_storage; 2],
}

impl Drop for Info {
    fn drop(&mut self) {
        for end in self.ends.into_iter().filter(|end| !end.is_null()) {
            // SAFETY: `leak` made it, for this result alone.
            drop(unsafe { Box::from_raw(end) });
        }
    }
}

/// The resolver's first answer of the hinted family, or else of IPv4 if it has one. An error is
/// `getaddrinfo`'s.
///
/// # Safety
///
/// Each name is null or a string.
unsafe fn look_up(
    node: *const c_char,
    service: *const c_char,
    hints: &rdma_addrinfo,
) -> Result<SocketAddr, c_int> {
    let flag = |theirs, libcs| if hints.ai_flags & theirs == 0 { 0 } else { libcs };
    // SAFETY: zeros are empty hints, the caller vouches for the names, and the list is the resolver's
    // until it is freed.
    unsafe {
        let wanted = libc::addrinfo {
            ai_flags: flag(RAI_PASSIVE, libc::AI_PASSIVE)
                | flag(RAI_NUMERICHOST, libc::AI_NUMERICHOST),
            ai_family: hints.ai_family,
            ai_socktype: libc::SOCK_STREAM,
            ..mem::zeroed()
        };
        let mut list = ptr::null_mut();
        match libc::getaddrinfo(node, service, &wanted, &mut list) {
            0 => {}
            code => return Err(code),
        }
        let answers = std::iter::successors(list.as_ref(), |answer| answer.ai_next.as_ref());
        let found = answers
            .filter_map(|answer| from_c(answer.ai_addr).ok()?)
            .min_by_key(SocketAddr::is_ipv6);
        libc::freeaddrinfo(list);
        found.ok_or(libc::EAI_NONAME)
    }
}

/// The resolver's code for what is wrong with hints.
fn fault_of(hints: &rdma_addrinfo) -> Option<c_int> {
    let [rc, ud] = [QpType::Rc, QpType::Ud].map(|it| it.code().into());
    let clashes = [(ud, RDMA_PS_TCP), (rc, RDMA_PS_UDP)];
    if !(0..RAI_FAMILY << 1).contains(&hints.ai_flags) {
        return Some(libc::EAI_BADFLAGS);
    }
    // The manual calls this `EAI_QPTYPE`, which no header has.
    clashes.contains(&(hints.ai_qp_type, hints.ai_port_space)).then_some(libc::EAI_SOCKTYPE)
}

fn leak(hints: &rdma_addrinfo, ends: [Option<SocketAddr>; 2]) -> *mut rdma_addrinfo {
    let [rc, ud] = [QpType::Rc, QpType::Ud].map(|it| it.code().into());
    let is_datagram = hints.ai_qp_type == ud || hints.ai_port_space == RDMA_PS_UDP;
    let (qp_type, ps) = if is_datagram { (ud, RDMA_PS_UDP) } else { (rc, RDMA_PS_TCP) };
    let or = |hinted, default| if hinted == 0 { default } else { hinted };
    let is_ipv6 = ends.iter().flatten().any(SocketAddr::is_ipv6);
    let [ai_src_len, ai_dst_len] =
        ends.map(|end| end.map_or(0, |it| SocketAddrAny::from(it).addr_len()));
    let [source, peer] =
        ends.map(|end| end.map_or(ptr::null_mut(), |it| Box::into_raw(Box::new(to_storage(it)))));
    let c = rdma_addrinfo {
        ai_flags: hints.ai_flags,
        ai_family: if is_ipv6 { libc::AF_INET6 } else { libc::AF_INET },
        ai_qp_type: or(hints.ai_qp_type, qp_type),
        ai_port_space: or(hints.ai_port_space, ps),
        ai_src_len,
        ai_dst_len,
        ai_src_addr: source.cast(),
        ai_dst_addr: peer.cast(),
        ..Default::default()
    };
    Box::into_raw(Box::new(Info { c, ends: [source, peer] })).cast()
}

entries! {
    fn rdma_getaddrinfo(
        node: *const c_char,
        service: *const c_char,
        hints: Option<&rdma_addrinfo>,
        into: Out<'_, *mut rdma_addrinfo>,
    ) -> Number {
        let has_name = !node.is_null() || !service.is_null();
        if !has_name && hints.is_none() {
            return Ok(libc::EAI_NONAME);
        }
        let (hints, into) = (hints.copied().unwrap_or_default(), given(into, "res")?);
        if let Some(code) = fault_of(&hints) {
            return Ok(code);
        }
        // SAFETY: the contract.
        let hinted = |address, len| if len == 0 { Ok(None) } else { unsafe { from_c(address) } };
        let mut ends = [hinted(hints.ai_src_addr, hints.ai_src_len)?, hinted(hints.ai_dst_addr, hints.ai_dst_len)?];
        if has_name {
            // SAFETY: the contract.
            match unsafe { look_up(node, service, &hints) } {
                Ok(found) => ends[usize::from(hints.ai_flags & RAI_PASSIVE == 0)] = Some(found),
                Err(code) => return Ok(code),
            }
        }
        if hints.ai_flags & RAI_PASSIVE != 0 {
            ends[1] = None;
        }
        into.write(leak(&hints, ends));
        Ok(0)
    }

    fn rdma_freeaddrinfo(info: *mut rdma_addrinfo) -> Void {
        if !info.is_null() {
            // SAFETY: the contract, so `leak` made it.
            drop(unsafe { Box::from_raw(info.cast::<Info>()) });
        }
        Ok(())
    }
}
