//! Which objects there are, whose they are, and their events.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;

use bareverbs::{Ah, Cq, Mr, Mw, Pd, Qp, Qpn, Srq};
use bareverbs_shim::AnyDevice;

use super::leftovers::{Leftovers, Traces};
use crate::failure::Result;
use crate::ffi::{ibv_async_event, ibv_comp_channel, ibv_context};
use crate::mailbox::Mailbox;
use crate::state::{Locked, State, lock_when};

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

impl Resource {
    pub(super) fn destroy(self, state: &mut State) -> Result<()> {
        let (device, leftovers) = (state.adapter.open()?, &mut state.verbs.leftovers);
        Ok(match self {
            Self::Window(window) => device.destroy_window(window),
            Self::Qp(qp) => {
                let traces = Traces::of(device, qp)?;
                device.destroy_qp(qp).map(|()| leftovers.sweep(device, traces))
            }
            Self::Srq(srq) => device.destroy_srq(srq).map(drop),
            Self::Ah(ah) => device.destroy_ah(ah),
            Self::Region(mr) => device.raw().deregister(mr),
            Self::Cq(cq) => device.destroy_cq(cq).map(|()| leftovers.forget(cq)),
            Self::Pd(pd) => device.destroy_pd(pd),
        }?)
    }
}

pub(super) struct Record {
    pub(super) context: *mut ibv_context,
    /// The program's pointer, or null if it has none.
    pub(super) object: *mut c_void,
    /// Events that the program has read and not acknowledged.
    pub(super) unacknowledged: u32,
}

/// An asynchronous event, and the object that it is about.
pub(super) type AsyncEvent = (ibv_async_event, Option<Resource>);

#[derive(Default)]
pub(crate) struct Tables {
    pub(super) contexts: BTreeMap<*mut ibv_context, Mailbox<AsyncEvent>>,
    /// A thread that has slept on one looks here before it touches it again.
    pub(super) channels: BTreeSet<*mut ibv_comp_channel>,
    pub(super) records: BTreeMap<Resource, Record>,
    pub(super) leftovers: Leftovers,
    /// How many polls of a CQ in a row have found nothing.
    pub(super) empty_polls: u32,
}

impl Tables {
    pub(super) fn add<C>(
        &mut self,
        what: Resource,
        context: *mut ibv_context,
        object: *mut C,
    ) -> *mut C {
        self.records.insert(what, Record { context, object: object.cast(), unacknowledged: 0 });
        object
    }

    pub(super) fn count_unacknowledged(&mut self, what: Resource, change: i64) {
        if let Some(record) = self.records.get_mut(&what) {
            let count = i64::from(record.unacknowledged) + change;
            record.unacknowledged = count.try_into().unwrap_or(0);
        }
    }

    /// The program's QP that has this number.
    pub(crate) fn find_qp(&self, device: &AnyDevice, qpn: Qpn) -> Option<*mut c_void> {
        let is_it = |what| matches!(what, Resource::Qp(qp) if device.qpn(qp) == Ok(qpn));
        self.records.iter().find(|(what, _)| is_it(**what)).map(|(_, record)| record.object)
    }
}

/// Destroys an object once its events have been acknowledged, and drops those that were not read.
pub(super) fn destroy(what: Resource) -> Result<Locked> {
    let mut state = lock_when(|state| {
        state.verbs.records.get(&what).is_none_or(|record| record.unacknowledged == 0)
    });
    if let Resource::Qp(qp) = what {
        crate::cm::release_qp(&mut state, qp);
    }
    what.destroy(&mut state)?;
    let Tables { contexts, records, .. } = &mut state.verbs;
    if let Some(events) = records.remove(&what).and_then(|it| contexts.get_mut(&it.context)) {
        events.remove(|(_, about)| *about == Some(what));
    }
    Ok(state)
}
