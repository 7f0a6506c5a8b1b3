//! Binding, resolving and listening. The adapter finds neighbours as it sends, so resolving is local.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use bareverbs::{Listener, Mtu, Port, Status};
use bareverbs_shim::AnyDevice;
use libc::sockaddr;

use super::events::finish;
use super::id::shared;
use crate::convert::socket::from_c;
use crate::entry::{Minus, entries};
use crate::failure::{Failure, Result, given, valid};
use crate::ffi::*;
use crate::process::lock;
use crate::records::cm::{Event, Id, IdPtr, Stage, news};
use crate::state::State;

const EPHEMERAL_PORTS: Range<u16> = 32768..61000;
/// The most requests that wait for a listener, which is Linux's default.
const MAX_BACKLOG: u32 = 1024;

fn own_addresses(device: &AnyDevice) -> impl Iterator<Item = IpAddr> {
    device.addresses().map(|address| address.gid().ip())
}

fn listen(
    device: &mut AnyDevice,
    id: &mut Id,
    address: SocketAddr,
    backlog: u32,
) -> bareverbs::Result<Listener> {
    let listen = if id.is_datagram() { AnyDevice::listen_datagrams } else { AnyDevice::listen };
    listen(device, address, backlog)
}

fn is_taken(state: &mut State, pointer: IdPtr, wanted: SocketAddr) -> Result<bool> {
    if is_taken_here(state, pointer, wanted)? {
        return Ok(true);
    }
    // Only listening shows whether another process listens or connects there.
    let (device, id) = state.device_and_id(pointer)?;
    Ok(match listen(device, id, wanted, 1) {
        Ok(listener) => device.destroy_listener(listener).map(|()| false)?,
        Err(error) => error.status() == Status::AddressInUse && !id.reuses_address,
    })
}

/// By one of this process's identifiers.
fn is_taken_here(state: &mut State, pointer: IdPtr, wanted: SocketAddr) -> Result<bool> {
    let (is_datagram, reuses) =
        state.cm.id(pointer).map(|id| (id.is_datagram(), id.reuses_address))?;
    Ok(state.cm.ids.values().filter(|other| !other.is_passive).any(|other| {
        let overlaps = |taken: SocketAddr| {
            let is_wild = taken.ip().is_unspecified() || wanted.ip().is_unspecified();
            taken == wanted
                || is_wild && (taken.port(), taken.is_ipv4()) == (wanted.port(), wanted.is_ipv4())
        };
        let may_share = reuses && other.reuses_address && other.stage != Stage::Listening;
        other.is_datagram() == is_datagram && !may_share && other.local.is_some_and(overlaps)
    }))
}

pub(super) fn bind(state: &mut State, pointer: IdPtr, mut address: SocketAddr) -> Result<()> {
    valid(state.cm.id(pointer)?.stage == Stage::Idle, "the id has an address already")?;
    let (shared, ip) = (shared(state)?, address.ip());
    if !ip.is_unspecified() && !own_addresses(state.device()?).any(|own| own == ip) {
        return Err(Failure::new(libc::EADDRNOTAVAIL, format!("{ip} is not the device's address")));
    }
    let skip = state.device()?.random_psn().get() as usize % EPHEMERAL_PORTS.len();
    let has_any_port = address.port() == 0;
    let ports = if has_any_port { EPHEMERAL_PORTS } else { 0..0 };
    let mut ports = ports.clone().skip(skip).chain(ports);
    while address.port() == 0 || is_taken(state, pointer, address)? {
        let next = ports
            .next()
            .ok_or_else(|| Failure::new(libc::EADDRINUSE, format!("{address} is taken")));
        address.set_port(next?);
    }
    let id = state.cm.id(pointer)?;
    id.set_addresses(address, None);
    (id.stage, id.has_any_port) = (Stage::Bound, has_any_port);
    if !ip.is_unspecified() {
        id.attach(shared);
    }
    Ok(())
}

pub(super) fn resolve_address(
    pointer: IdPtr,
    source: Option<SocketAddr>,
    peer: SocketAddr,
) -> Result<()> {
    let mut state = lock();
    if state.cm.id(pointer)?.stage == Stage::Idle {
        let any = if peer.is_ipv4() {
            IpAddr::from(Ipv4Addr::UNSPECIFIED)
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        bind(&mut state, pointer, source.unwrap_or((any, 0).into()))?;
    }
    let id = state.cm.id(pointer)?;
    let local = id.local.filter(|_| id.stage == Stage::Bound);
    let local = local.ok_or_else(|| Failure::invalid("the id listens, or has been resolved"))?;
    let suits = |own: &IpAddr| {
        own.is_ipv4() == peer.is_ipv4() && (local.ip().is_unspecified() || local.ip() == *own)
    };
    let is_link_local = |ip| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let found = own_addresses(state.device()?).filter(suits);
    if let Some(own) = found.min_by_key(|own| is_link_local(*own) != is_link_local(peer.ip())) {
        let peer = if peer.ip().is_unspecified() { (own, peer.port()).into() } else { peer };
        let shared = shared(&mut state)?;
        let id = state.cm.id(pointer)?;
        id.set_addresses((own, local.port()).into(), Some(peer));
        id.attach(shared);
        state
            .cm
            .report(Stage::AddressResolved, Event::new(pointer, RDMA_CM_EVENT_ADDR_RESOLVED))?;
    } else {
        log::debug!("rdma_resolve_addr: the device has no address to reach {peer} from");
        let event = Event::new(pointer, RDMA_CM_EVENT_ADDR_ERROR).with_status(-libc::EADDRNOTAVAIL);
        state.cm.report(Stage::Bound, event)?;
    }
    drop(state);
    finish(pointer)
}

pub(super) fn resolve_route(pointer: IdPtr) -> Result<()> {
    let mut state = lock();
    let mtu = state.device()?.query_port(Port::FIRST)?.active_mtu().unwrap_or(Mtu::B256);
    let id = state.cm.id(pointer)?;
    valid(id.stage == Stage::AddressResolved, "rdma_resolve_addr comes first, and this only once")?;
    id.show_path(mtu);
    state.cm.report(Stage::RouteResolved, Event::new(pointer, RDMA_CM_EVENT_ROUTE_RESOLVED))?;
    drop(state);
    finish(pointer)
}

entries! {
    fn rdma_bind_addr(id: IdPtr, address: *const sockaddr) -> Minus {
        // SAFETY: the contract.
        bind(&mut lock(), id, given(unsafe { from_c(address) }?, "addr")?)
    }

    fn rdma_resolve_addr(id: IdPtr, source: *const sockaddr, peer: *const sockaddr, _: c_int) -> Minus {
        // SAFETY: the contract.
        let (source, peer) = unsafe { (from_c(source)?, from_c(peer)?) };
        resolve_address(id, source, given(peer, "dst_addr")?)
    }

    fn rdma_resolve_route(id: IdPtr, _: c_int) -> Minus {
        resolve_route(id)
    }

    fn rdma_listen(pointer: IdPtr, backlog: c_int) -> Minus {
        let mut state = lock();
        if state.cm.id(pointer)?.stage == Stage::Idle {
            bind(&mut state, pointer, (Ipv4Addr::UNSPECIFIED, 0).into())?;
        }
        let (device, id) = state.device_and_id(pointer)?;
        let local = id.local.filter(|_| id.stage == Stage::Bound);
        let local = local.ok_or_else(|| Failure::invalid("the id listens, or has been resolved"))?;
        let backlog = u32::try_from(backlog).ok().filter(|it| (1..MAX_BACKLOG).contains(it)).unwrap_or(MAX_BACKLOG);
        let takes_both = local.ip() == Ipv6Addr::UNSPECIFIED && !id.is_ipv6_only;
        let also = takes_both.then(|| (Ipv4Addr::UNSPECIFIED, local.port()).into());
        for address in [local].into_iter().chain(also) {
            match listen(device, id, address, backlog) {
                Ok(listener) => id.listeners.push(listener),
                Err(error) => {
                    id.listeners.drain(..).try_for_each(|first| device.destroy_listener(first))?;
                    return Err(error.into());
                }
            }
        }
        id.stage = Stage::Listening;
        log::info!("listening on {local}");
        news::note();
        Ok(())
    }
}
