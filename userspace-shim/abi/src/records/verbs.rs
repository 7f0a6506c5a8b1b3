//! Which objects there are, whose they are, and their events.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_uint, c_void};

use bareverbs::{Ah, Cq, EventKind, Mr, Mw, Pd, Qp, Qpn, Srq};
use bareverbs_shim::AnyDevice;

use super::leftovers::{Leftovers, Traces};
use crate::failure::Result;
use crate::ffi::*;
use crate::mailbox::Mailbox;

/// An object of the adapter. Each sorts before those that it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Window(Mw),
    Qp(Qp),
    Srq(Srq),
    Ah(Ah),
    Region(Mr),
    Cq(Cq),
    Pd(Pd),
}

pub(crate) struct Record {
    pub(crate) context: *mut ibv_context,
    /// The program's pointer, or null if it has none.
    pub(crate) object: *mut c_void,
    /// Events that the program has read and not acknowledged.
    pub(crate) unacknowledged: u32,
}

/// An asynchronous event, and the object that it is about.
pub(crate) type AsyncEvent = (ibv_async_event, Option<Resource>);

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) contexts: BTreeMap<*mut ibv_context, Mailbox<AsyncEvent>>,
    /// A thread that has slept on one looks here before it touches it again.
    pub(crate) channels: BTreeSet<*mut ibv_comp_channel>,
    pub(crate) records: BTreeMap<Resource, Record>,
    pub(crate) leftovers: Leftovers,
    /// How many polls of a CQ in a row have found nothing.
    pub(crate) empty_polls: u32,
}

impl Tables {
    pub(crate) fn add<C>(
        &mut self,
        what: Resource,
        context: *mut ibv_context,
        object: *mut C,
    ) -> *mut C {
        self.records.insert(what, Record { context, object: object.cast(), unacknowledged: 0 });
        object
    }

    pub(crate) fn count_unacknowledged(&mut self, what: Resource, change: i64) {
        if let Some(record) = self.records.get_mut(&what) {
            let count = i64::from(record.unacknowledged) + change;
            record.unacknowledged = count.try_into().unwrap_or(0);
        }
    }

    /// Destroys the adapter's object. Its record stays.
    pub(crate) fn destroy(&mut self, device: &mut AnyDevice, what: Resource) -> Result<()> {
        Ok(match what {
            Resource::Window(window) => device.destroy_window(window),
            Resource::Qp(qp) => {
                let traces = Traces::of(device, qp)?;
                device.destroy_qp(qp).map(|()| self.leftovers.sweep(device, traces))
            }
            Resource::Srq(srq) => device.destroy_srq(srq).map(drop),
            Resource::Ah(ah) => device.destroy_ah(ah),
            Resource::Region(mr) => device.raw().deregister(mr),
            Resource::Cq(cq) => device.destroy_cq(cq).map(|()| self.leftovers.forget(cq)),
            Resource::Pd(pd) => device.destroy_pd(pd),
        }?)
    }

    /// Drops an object's record, and its events that were not read.
    pub(crate) fn forget(&mut self, what: Resource) {
        let record = self.records.remove(&what);
        if let Some(events) = record.and_then(|it| self.contexts.get_mut(&it.context)) {
            events.remove(|(_, about)| *about == Some(what));
        }
    }

    /// The program's QP that has this number.
    pub(crate) fn find_qp(&self, device: &AnyDevice, qpn: Qpn) -> Option<*mut c_void> {
        let is_it = |what| matches!(what, Resource::Qp(qp) if device.qpn(qp) == Ok(qpn));
        self.records.iter().find(|(what, _)| is_it(**what)).map(|(_, record)| record.object)
    }

    /// Gives an object's events to its context, and the port's to every context.
    pub(crate) fn deliver(&mut self, device: &mut AnyDevice) {
        while let Some(event) = device.next_event() {
            let kind = event.kind();
            device.ack_event(event);
            log::debug!("event: {kind:?}");
            let Some(event_type) = event_type(kind) else { continue };
            let queue = kind.cq().map(Resource::Cq).or(kind.srq().map(Resource::Srq));
            let about = kind.qp().map(Resource::Qp).or(queue);
            let mut event = ibv_async_event { event_type, ..Default::default() };
            if about.is_none() {
                event.element.port_num = 1;
                self.contexts.values_mut().for_each(|events| events.push((event, None)));
            } else if let Some(record) = about.and_then(|what| self.records.get(&what))
                && let Some(events) = self.contexts.get_mut(&record.context)
            {
                event.element.qp = record.object.cast();
                events.push((event, about));
            }
        }
    }
}

const fn event_type(kind: EventKind) -> Option<c_uint> {
    Some(match kind {
        EventKind::DeviceFatal(_) | EventKind::DeviceRemoved => IBV_EVENT_DEVICE_FATAL,
        EventKind::PortActive(_) => IBV_EVENT_PORT_ACTIVE,
        EventKind::PortError(_) => IBV_EVENT_PORT_ERR,
        EventKind::PkeyChange(_) => IBV_EVENT_PKEY_CHANGE,
        EventKind::CqError(_) => IBV_EVENT_CQ_ERR,
        EventKind::QpFatal(_) => IBV_EVENT_QP_FATAL,
        EventKind::QpRequestError(_) => IBV_EVENT_QP_REQ_ERR,
        EventKind::QpAccessError(_) => IBV_EVENT_QP_ACCESS_ERR,
        EventKind::CommEstablished(_) => IBV_EVENT_COMM_EST,
        EventKind::SendQueueDrained(_) => IBV_EVENT_SQ_DRAINED,
        EventKind::PathMigrated(_) => IBV_EVENT_PATH_MIG,
        EventKind::PathMigrationError(_) => IBV_EVENT_PATH_MIG_ERR,
        EventKind::LastWqeReached(_) => IBV_EVENT_QP_LAST_WQE_REACHED,
        EventKind::SrqError(_) => IBV_EVENT_SRQ_ERR,
        EventKind::SrqLimitReached(_) => IBV_EVENT_SRQ_LIMIT_REACHED,
        // The only change of GIDs is the opening of the adapter, and RoCE has no subnet manager.
        _ => return None,
    })
}
