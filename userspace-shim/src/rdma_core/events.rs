//! Asynchronous events and the completion channel.

use std::ffi::c_uint;
use std::ptr;
use std::sync::atomic::Ordering;

use bareverbs::provider::Notice;
use bareverbs::{
    Arm, Cq, Error, EventKind, Instant, Port, PortEvents, Qp, QpAttr, Qpn, Result, Status, XrcEvent,
};

use super::errno::{self, check};
use super::ffi::*;
use super::objects::{Armed, QpRecord};
use super::state::RdmaCore;
use super::wakeup::Source;

/// The most asynchronous events that one poll reads.
const BURST: usize = 64;

type QpEvent = fn(Qp) -> EventKind;

/// What an event of a QP's means for one of ours, and for an XRC receive QP.
fn qp_event(event_type: c_uint) -> Option<(QpEvent, XrcEvent)> {
    Some(match event_type {
        IBV_EVENT_QP_FATAL => (EventKind::QpFatal, XrcEvent::Fatal),
        IBV_EVENT_QP_REQ_ERR => (EventKind::QpRequestError, XrcEvent::RequestError),
        IBV_EVENT_QP_ACCESS_ERR => (EventKind::QpAccessError, XrcEvent::AccessError),
        IBV_EVENT_COMM_EST => (EventKind::CommEstablished, XrcEvent::CommEstablished),
        IBV_EVENT_SQ_DRAINED => (EventKind::SendQueueDrained, XrcEvent::SendQueueDrained),
        IBV_EVENT_PATH_MIG => (EventKind::PathMigrated, XrcEvent::PathMigrated),
        IBV_EVENT_PATH_MIG_ERR => (EventKind::PathMigrationError, XrcEvent::PathMigrationError),
        IBV_EVENT_QP_LAST_WQE_REACHED => (EventKind::LastWqeReached, XrcEvent::LastWqeReached),
        _ => return None,
    })
}

impl QpRecord {
    /// Takes note of an event, and says whether to pass it on.
    fn note(&mut self, kind: EventKind) -> bool {
        match kind {
            // Soft-RoCE raises it unasked.
            EventKind::SendQueueDrained(_) => return std::mem::take(&mut self.awaits_drain),
            EventKind::LastWqeReached(_) => self.has_left_srq = true,
            EventKind::PathMigrated(_) => {
                let (attr, path) = (self.attr, self.attr.alternate_path());
                let moved = QpAttr::ZERO.with_path(path).with_port(path.port());
                let moved = moved.with_pkey_index(attr.alternate_pkey_index());
                let moved = moved.with_ack_timeout(attr.alternate_ack_timeout());
                self.attr.apply(&moved.only_for(self.config.qp_type()));
            }
            _ => {}
        }
        true
    }
}

impl RdmaCore {
    /// Reads whatever has made the descriptor readable. Gives the next deadline.
    pub(super) fn look(&mut self, now: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        let ready = self.events.ready();
        let mut is_more = ready.has(Source::Async) && self.read_async_events();
        if ready.has(Source::Connections) {
            let on_request = |listener| self.events.defer(Notice::ConnectionRequest(listener));
            is_more |= self.connections.as_mut().is_some_and(|it| it.read_events(on_request));
        }
        if ready.has(Source::Completions) {
            self.read_completion_events();
        }
        if ready.has(Source::DeviceNode) {
            self.check_device_node();
        }
        if ready.has(Source::Deferred) || self.events.has_deferred() {
            self.events.take_deferred().for_each(&mut *notify);
        }
        // A removal counts only once the verbs have seen it too, and they have their own signs.
        let on_mad = &mut |notice| {
            if notice != Notice::Removed {
                notify(notice);
            }
        };
        let for_agents = self.agents.as_mut().and_then(|agents| agents.poll(now, on_mad));
        if is_more || for_agents.is_some_and(|deadline| deadline <= now) {
            self.pace.hasten();
            return Some(now);
        }
        Instant::earliest(for_agents, self.connections.as_mut().and_then(|it| it.sweep(now)))
    }

    /// Says whether there may be more. Each event is acknowledged at once, so that destroying its
    /// object never waits.
    pub(super) fn read_async_events(&mut self) -> bool {
        let verbs = self.context.verbs;
        for _ in 0..BURST {
            let mut event = ibv_async_event::default();
            // SAFETY: the context is open.
            if unsafe { (verbs.ibv_get_async_event)(self.context.as_ptr(), &mut event) } != 0 {
                if errno::last() == libc::EIO {
                    self.on_disowned();
                }
                return false;
            }
            self.on_async_event(&event);
            // SAFETY: the event was read, and is acknowledged once.
            unsafe { (verbs.ibv_ack_async_event)(&mut event) };
        }
        true
    }

    fn on_async_event(&mut self, event: &ibv_async_event) {
        // SAFETY: these are called for the types of event that have such an element. Its object is
        // alive until the event is acknowledged.
        let (port, qp, cq, srq) = unsafe {
            (
                || Port::new(event.element.port_num.try_into().unwrap_or(0)),
                || {
                    // Not all of it: a lane may be changing its state.
                    let qp = event.element.qp;
                    ((*qp).qp_type, (*qp).qp_num, (*qp).qp_context)
                },
                || (*event.element.cq).cq_context.addr(),
                || (*event.element.srq).srq_context.addr(),
            )
        };
        // SAFETY: an address is only compared. A program can make objects of its own in the context,
        // whose words are not our indices.
        let is_it = |ours: usize| ours == unsafe { event.element.qp }.addr();
        let changed = |changes| Some(Notice::PortChanged(port(), changes));
        let of_srq = |kind: fn(_) -> EventKind| {
            let record = self.srqs.get(srq()).ok().filter(|it| is_it(it.raw.addr().get()))?;
            Some(Notice::Object(kind(record.handle)))
        };
        let notice = match event.event_type {
            IBV_EVENT_PORT_ERR => Some(Notice::PortDown(port())),
            IBV_EVENT_PORT_ACTIVE => changed(PortEvents::STATE),
            IBV_EVENT_SM_CHANGE | IBV_EVENT_CLIENT_REREGISTER => changed(PortEvents::SM),
            IBV_EVENT_LID_CHANGE => changed(PortEvents::LID),
            IBV_EVENT_GID_CHANGE => changed(PortEvents::GID),
            IBV_EVENT_PKEY_CHANGE => changed(PortEvents::PKEY),
            IBV_EVENT_SRQ_ERR => of_srq(EventKind::SrqError),
            IBV_EVENT_SRQ_LIMIT_REACHED => of_srq(EventKind::SrqLimitReached),
            IBV_EVENT_CQ_ERR => {
                self.paths.cqs.get_mut(cq()).ok().filter(|it| is_it(it.raw.addr().get())).and_then(
                    |record| {
                        let is_news = !record.has_overflowed.swap(true, Ordering::Relaxed);
                        is_news.then_some(Notice::Object(EventKind::CqError(record.handle)))
                    },
                )
            }
            IBV_EVENT_DEVICE_FATAL if self.context.is_disowned() => return self.on_disowned(),
            IBV_EVENT_DEVICE_FATAL => Some(Notice::PortChanged(Port::FIRST, PortEvents::FATAL)),
            other => qp_event(other).and_then(|(kind, xrc)| {
                let (qp_type, qp_num, qp_context) = qp();
                if qp_type == IBV_QPT_XRC_RECV {
                    return Some(Notice::Object(EventKind::Xrc(Qpn::new(qp_num), xrc)));
                }
                let record = self.paths.qps.get_mut(qp_context.addr()).ok();
                let record = record.filter(|it| is_it(it.raw.addr().get()))?;
                let kind = kind(record.handle);
                record.note(kind).then_some(Notice::Object(kind))
            }),
        };
        if let Some(notice) = notice {
            self.events.defer(notice);
        }
    }

    /// A CQ fires once for each arming, so this ends.
    fn read_completion_events(&mut self) {
        let (verbs, channel) = (self.context.verbs, self.channel.as_ptr());
        let (mut cq, mut index) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is open.
        while unsafe { (verbs.ibv_get_cq_event)(channel, &mut cq, &mut index) } == 0 {
            // SAFETY: a CQ is alive until its events have been acknowledged.
            unsafe { (verbs.ibv_ack_cq_events)(cq, 1) };
            if let Ok(record) = self.paths.cqs.get_mut(index.addr())
                && std::mem::replace(&mut record.armed, Armed::No) == Armed::ForProgram
            {
                self.events.defer(Notice::Completion(record.handle));
            }
        }
        if errno::last() == libc::EIO {
            self.events.unwatch(&self.channel);
        }
    }

    pub(super) fn arm(&mut self, cq: Cq, arm: Arm) -> Result<()> {
        // An event of an earlier arming must not be taken for this one's.
        if self.paths.cqs.get(cq.index())?.armed != Armed::No {
            self.read_completion_events();
        }
        let record = self.paths.cqs.get_mut(cq.index())?;
        let solicited_only = match arm {
            Arm::Solicited => true,
            Arm::Next => false,
            _ => return Err(Error::new(Status::NotSupported, "arm")),
        };
        // SAFETY: the CQ is alive.
        let result =
            unsafe { (self.paths.ops.req_notify_cq)(record.raw.as_ptr(), solicited_only.into()) };
        check(result, "cq")?;
        record.armed = Armed::ForProgram;
        Ok(())
    }

    /// Arms each CQ that is neither armed nor in a lane, and says whether there was one.
    pub(super) fn arm_for_sleep(&mut self) -> bool {
        let mut any = false;
        for record in self.paths.cqs.iter_mut().filter(|it| it.armed == Armed::No && !it.is_in_lane)
        {
            // This fails only for a device that is gone, and that has its own event.
            // SAFETY: the CQ is alive.
            unsafe { (self.paths.ops.req_notify_cq)(record.raw.as_ptr(), 0) };
            (record.armed, any) = (Armed::ForSleep, true);
        }
        any
    }
}
