//! Open ports, their agents, and sending and receiving.

use std::convert::identity;
use std::ffi::{c_char, c_int};
use std::time::{Duration, Instant};

use bareverbs::mad::{AgentConfig, Class, MAD_LEN, Methods, Oui, Patience};
use bareverbs::{AddressVector, Gid, Grh, Lid, MadAddress, Port, Qkey, Qpn};
use bareverbs_shim::AnyDevice;

use super::inventory::select;
use crate::entry::{Errno, Negated, Out, array, entries, run, set_errno};
use crate::failure::{Failure, Result, fit, given, supported, valid};
use crate::ffi::*;
use crate::mailbox::Mailbox;
use crate::process::lock;
use crate::records::umad::MAX_UNREAD;
use crate::state::State;

fn destination(device: &AnyDevice, c: &ib_mad_addr) -> Result<MadAddress> {
    let mut path = AddressVector::ZERO.with_port(Port::FIRST).with_service_level(c.sl);
    if c.grh_present != 0 {
        let grh = Grh::new(device.query_gid(Port::FIRST, c.gid_index.into())?, Gid::new(c.gid))
            .with_hop_limit(c.hop_limit)
            .with_traffic_class(c.traffic_class)
            .with_flow_label(u32::from_be(c.flow_label));
        path = path.with_global(true).with_grh(grh);
    }
    Ok(MadAddress::new(path.with_destination_lid(Lid::new(u16::from_be(c.lid))))
        .with_qpn(Qpn::new(u32::from_be(c.qpn)))
        .with_qkey(Qkey::new(u32::from_be(c.qkey)))
        .with_pkey_index(c.pkey_index))
}

/// The older calls have one `errno` for any refusal of an agent.
fn not_permitted(failure: Failure) -> Failure {
    failure.with_errno(libc::EPERM)
}

fn register(port: c_int, attr: &umad_reg_attr, refusal: fn(Failure) -> Failure) -> Result<c_int> {
    let (class, [low, high]) = (Class::new(attr.mgmt_class), attr.method_mask);
    let methods = Methods::from_bits(u128::from(high) << 64 | u128::from(low));
    let config = AgentConfig::new(class, attr.mgmt_class_version).with_methods(methods);
    let config = if class.has_oui() { config.with_oui(Oui::new(attr.oui)) } else { config };
    let config = config.with_rmpp(attr.rmpp_version != 0);
    let mut state = lock();
    let State { adapter, umad, .. } = &mut *state;
    let agents = &mut umad.port(port)?.agents;
    let number = (0..u32::MAX).find(|number| !agents.contains_key(number)).unwrap_or(u32::MAX);
    let agent = adapter.open()?.register_agent(Port::FIRST, &config);
    agents.insert(number, agent.map_err(|error| refusal(error.into()))?);
    fit(number, "the agent's number")
}

/// Moves the oldest message to `umad`, if there is one, and gives its agent.
///
/// # Safety
///
/// `umad` has room for a header and `length` bytes.
unsafe fn take(port: c_int, umad: *mut ib_user_mad, length: &mut c_int) -> Result<Option<c_int>> {
    let mut state = lock();
    let inbox = &mut state.umad.port(port)?.inbox;
    let Some((header, mad)) = inbox.front() else { return Ok(None) };
    let room = std::mem::replace(length, fit(mad.len(), "the MAD's length")?);
    // SAFETY: the caller vouches for the room.
    unsafe { umad.write_unaligned(*header) };
    if room < *length {
        return Err(Failure::new(libc::ENOSPC, "the MAD is longer than length"));
    }
    // SAFETY: as above, and it fits.
    unsafe { umad.add(1).cast::<u8>().copy_from(mad.as_ptr(), mad.len()) };
    let (agent, was_full) = (header.agent_id, inbox.len() >= MAX_UNREAD);
    inbox.pop();
    if was_full {
        state.poll();
    }
    fit(agent, "the agent's number").map(Some)
}

entries! {
    fn umad_open_port(name: *const c_char, number: c_int) -> Negated {
        // SAFETY: the contract.
        unsafe { select(name, number) }?;
        let (mut state, inbox) = (lock(), Mailbox::new()?);
        state.device()?;
        Ok(state.umad.open(inbox))
    }

    fn umad_close_port(port: c_int) -> Negated {
        let mut state = lock();
        let agents = state.umad.close(port)?.agents;
        let device = state.device()?;
        agents.into_values().try_for_each(|agent| device.destroy_agent(agent))?;
        Ok(0)
    }

    fn umad_get_fd(port: c_int) -> Negated {
        lock().umad.port(port).map(|open| open.inbox.fd())
    }

    fn umad_register(
        port: c_int,
        class: c_int,
        version: c_int,
        rmpp_version: u8,
        methods: Option<&[u64; 2]>,
    ) -> Negated {
        let attr = umad_reg_attr {
            mgmt_class: fit(class, "mgmt_class")?,
            mgmt_class_version: fit(version, "mgmt_version")?,
            method_mask: methods.copied().unwrap_or_default(),
            // OpenIB's, which libibumad gives to vendors' classes here.
            oui: 0x00_1405,
            rmpp_version,
            flags: 0,
        };
        register(port, &attr, not_permitted)
    }

    fn umad_register_oui(
        port: c_int,
        class: c_int,
        rmpp_version: u8,
        oui: Option<&[u8; 3]>,
        methods: Option<&[u64; 2]>,
    ) -> Negated {
        let (mgmt_class, &[a, b, c]) = (fit(class, "mgmt_class")?, given(oui, "oui")?);
        valid(Class::new(mgmt_class).has_oui(), "mgmt_class is not from 0x30 to 0x4f")?;
        let (method_mask, oui) = (methods.copied().unwrap_or_default(), u32::from_be_bytes([0, a, b, c]));
        let attr = umad_reg_attr { mgmt_class, mgmt_class_version: 1, flags: 0, method_mask, oui, rmpp_version };
        register(port, &attr, not_permitted)
    }

    fn umad_register2(port: c_int, attr: Option<&mut umad_reg_attr>, agent: Out<'_, c_int>) -> Errno {
        let (attr, agent) = (given(attr, "attr")?, given(agent, "agent_id")?);
        // A refusal leaves the flags that there are.
        supported(std::mem::take(&mut attr.flags) == 0, "RMPP in the program")?;
        agent.write(register(port, attr, identity)?);
        Ok(())
    }

    fn umad_unregister(port: c_int, agent: u32) -> Negated {
        let mut state = lock();
        let open = state.umad.port(port)?;
        let found = open.agents.remove(&agent).ok_or_else(|| Failure::invalid("there is no such agent"))?;
        open.inbox.remove(|(header, _)| header.agent_id == agent);
        state.device()?.destroy_agent(found)?;
        Ok(0)
    }

    fn umad_send(
        port: c_int,
        agent: u32,
        umad: *const ib_user_mad,
        length: c_int,
        timeout_ms: c_int,
        retries: c_int,
    ) -> Negated {
        valid(!umad.is_null(), "umad is NULL")?;
        let length = fit(length, "length")?;
        // SAFETY: the contract.
        let (header, mad) = unsafe { (umad.read_unaligned(), array(umad.add(1).cast(), length, "umad")?) };
        // A negative timeout is for ever.
        let timeout = Duration::from_millis(timeout_ms.cast_unsigned().into());
        let patience = Patience::new(timeout, retries.max(0).try_into().unwrap_or(u8::MAX));
        let mut state = lock();
        let agent = state.umad.port(port)?.agents.get(&agent).copied();
        let (agent, device) = (agent.ok_or_else(|| Failure::invalid("there is no such agent"))?, state.device()?);
        let sent = destination(device, &header.addr).and_then(|to| Ok(device.send_mad(agent, &to, mad, patience)?));
        sent.map(|_| 0).map_err(|failure| failure.with_errno(libc::EIO))
    }
}

unsafe extern "C-unwind" {
    /// Cancelling the thread unwinds out of this.
    fn poll(watched: *mut libc::pollfd, count: libc::nfds_t, timeout_ms: c_int) -> c_int;
}

/// Sleeps until the port has a message, and gives 0 or what `umad_poll` fails with. A negative timeout
/// is none. Programs cancel threads that sleep here, so it is outside [`run`].
fn sleep(port: c_int, timeout_ms: c_int) -> c_int {
    let mut watched = libc::pollfd { fd: port, events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    match unsafe { poll(&mut watched, 1, timeout_ms) } {
        0 => failed(libc::ETIMEDOUT),
        1 => 0,
        _ => -libc::EIO,
    }
}

/// A failure that is not worth a line in the log.
fn failed(errno: c_int) -> c_int {
    set_errno(errno);
    -errno
}

#[unsafe(export_name = "bareverbs_umad_poll")]
extern "C-unwind" fn umad_poll(port: c_int, timeout_ms: c_int) -> c_int {
    match run::<Negated>("umad_poll", || lock().umad.port(port).map(|_| 0)) {
        0 => sleep(port, timeout_ms),
        failure => failure,
    }
}

#[unsafe(export_name = "bareverbs_umad_recv")]
unsafe extern "C-unwind" fn umad_recv(
    port: c_int,
    umad: *mut ib_user_mad,
    length: *mut c_int,
    timeout_ms: c_int,
) -> c_int {
    const NOTHING: c_int = -libc::EWOULDBLOCK;
    let start = Instant::now();
    loop {
        let found = run::<Negated>("umad_recv", move || {
            valid(!umad.is_null(), "umad is NULL")?;
            // SAFETY: the contract.
            let length = given(unsafe { length.as_mut() }, "length")?;
            valid(usize::try_from(*length).is_ok_and(|it| it >= MAD_LEN), "length is below 256")?;
            // SAFETY: the contract.
            Ok(unsafe { take(port, umad, length) }?.unwrap_or(NOTHING))
        });
        if found != NOTHING {
            return found;
        } else if timeout_ms == 0 {
            return failed(libc::EWOULDBLOCK);
        }
        let spent = start.elapsed().as_millis().try_into().unwrap_or(c_int::MAX);
        match sleep(port, if timeout_ms < 0 { -1 } else { (timeout_ms - spent).max(0) }) {
            0 => {}
            failure => return failure,
        }
    }
}
