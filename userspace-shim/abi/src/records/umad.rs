//! libibumad's open ports, and the messages that wait in them.

use std::collections::BTreeMap;
use std::ffi::c_int;

use bareverbs::mad::{MAD_LEN, Received};
use bareverbs::{Agent, Port};
use bareverbs_shim::AnyDevice;

use crate::convert::path::gid_index;
use crate::failure::{Failure, Result};
use crate::ffi::*;
use crate::mailbox::Mailbox;

/// Beyond this many unread messages, the rest wait in their agents, which are bounded.
pub(crate) const MAX_UNREAD: usize = 1024;

/// Each message has its header.
type Inbox = Mailbox<(ib_user_mad, Vec<u8>)>;

pub(crate) struct OpenPort {
    /// By their numbers.
    pub(crate) agents: BTreeMap<u32, Agent>,
    pub(crate) inbox: Inbox,
}

/// A port's number is its mailbox's descriptor.
#[derive(Default)]
pub(crate) struct Tables(BTreeMap<c_int, OpenPort>);

impl Tables {
    /// Opens a port that has no agents yet, and gives its number.
    pub(crate) fn open(&mut self, inbox: Inbox) -> c_int {
        let id = inbox.fd();
        self.0.insert(id, OpenPort { agents: BTreeMap::new(), inbox });
        id
    }

    pub(crate) fn close(&mut self, id: c_int) -> Result<OpenPort> {
        self.0.remove(&id).ok_or_else(not_open)
    }

    pub(crate) fn port(&mut self, id: c_int) -> Result<&mut OpenPort> {
        self.0.get_mut(&id).ok_or_else(not_open)
    }

    pub(crate) fn deliver(&mut self, device: &mut AnyDevice) {
        for OpenPort { agents, inbox } in self.0.values_mut() {
            for (&agent_id, &agent) in &*agents {
                while inbox.len() < MAX_UNREAD
                    && let Some((header, mad)) = receive(device, agent)
                {
                    inbox.push((ib_user_mad { agent_id, ..header }, mad));
                }
            }
        }
    }
}

fn not_open() -> Failure {
    Failure::invalid("portid is not open in this process")
}

fn receive(device: &mut AnyDevice, agent: Agent) -> Option<(ib_user_mad, Vec<u8>)> {
    let mut mad = vec![0; MAD_LEN];
    let (address, len, status) = loop {
        match device.recv_mad(agent, &mut mad).ok()?? {
            Received::TooLong { needed } => mad.resize(needed, 0),
            Received::Message { from, len } => break (from, len, 0),
            Received::Failed { to, len, error } => break (to, len, error.status().errno()),
            _ => {}
        }
    };
    mad.truncate(len);
    let (path, grh) = (address.path(), address.path().grh());
    let addr = ib_mad_addr {
        qpn: address.qpn().get().to_be(),
        qkey: address.qkey().get().to_be(),
        lid: path.destination_lid().get().to_be(),
        sl: path.service_level(),
        grh_present: path.is_global().into(),
        gid_index: gid_index(device, Port::FIRST, grh.source()),
        hop_limit: grh.hop_limit(),
        traffic_class: grh.traffic_class(),
        gid: grh.destination().octets(),
        flow_label: grh.flow_label().to_be(),
        pkey_index: address.pkey_index(),
        ..Default::default()
    };
    let length = (size_of::<ib_user_mad>() + len).try_into().unwrap_or(u32::MAX);
    Some((ib_user_mad { status: status.cast_unsigned(), length, addr, ..Default::default() }, mad))
}
