//! The identifiers and channels that there are, and their making and ending.

use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};

use bareverbs::{Cq, Pd, Qp, QpType};
use bareverbs_shim::AnyDevice;

use super::event::Event;
use super::id::{ChannelPtr, Id, IdPtr, Stage};
use crate::failure::{Failure, Result, given, supported};
use crate::ffi::*;
use crate::field::field;
use crate::mailbox::Mailbox;

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) ids: BTreeMap<IdPtr, Id>,
    pub(crate) channels: Channels,
    pub(crate) last_destroyed: Option<ChannelPtr>,
    /// The context and the PD that all identifiers share.
    pub(crate) shared: Option<(*mut ibv_context, *mut ibv_pd)>,
    /// The PD and the CQ of all stand-in QPs.
    pub(crate) for_stand_ins: Option<(Pd, Cq)>,
}

pub(crate) type Channels = BTreeMap<ChannelPtr, Mailbox<Box<Event>>>;

impl Id {
    pub(super) fn post(&mut self, channels: &mut Channels, event: Box<Event>) {
        if let Some(events) = channels.get_mut(&self.channel()) {
            events.push(event);
        }
    }
}

impl Tables {
    pub(crate) fn id(&mut self, id: IdPtr) -> Result<&mut Id> {
        self.ids.get_mut(&id).ok_or_else(|| Failure::foreign("id"))
    }

    pub(crate) fn is_shared(&self, context: *mut ibv_context) -> bool {
        self.shared.is_some_and(|(shared, _)| shared == context)
    }

    /// Programs also destroy an identifier's QP with `ibv_destroy_qp`.
    pub(crate) fn forget_qp(&mut self, qp: *mut ibv_qp) {
        let users = self.ids.values().filter(|id| id.qp() == qp);
        users.for_each(|id| field!(id, qp).set(std::ptr::null_mut()));
    }

    pub(crate) fn create_channel(&mut self) -> Result<ChannelPtr> {
        let events = Mailbox::new()?;
        let channel = Box::into_raw(Box::new(rdma_event_channel { fd: events.fd() }));
        self.channels.insert(channel, events);
        Ok(channel)
    }

    pub(crate) fn destroy_channel(&mut self, channel: ChannelPtr) {
        if self.channels.remove(&channel).is_some() {
            self.last_destroyed = Some(channel);
            // SAFETY: it was in the table, so `create_channel` made it.
            drop(unsafe { Box::from_raw(channel) });
        }
    }

    /// `wanted`, or a new channel if that is null.
    fn channel_or_new(&mut self, wanted: ChannelPtr) -> Result<ChannelPtr> {
        if wanted.is_null() {
            return self.create_channel();
        }
        self.channels.get(&wanted).map(|_| wanted).ok_or_else(|| Failure::foreign("channel"))
    }

    pub(crate) fn create(
        &mut self,
        wanted: ChannelPtr,
        context: *mut c_void,
        ps: c_uint,
    ) -> Result<&mut Id> {
        supported(matches!(ps, RDMA_PS_TCP | RDMA_PS_UDP), "port spaces other than TCP and UDP")?;
        let qp_type = if ps == RDMA_PS_UDP { QpType::Ud } else { QpType::Rc }.code().into();
        let channel = self.channel_or_new(wanted)?;
        let pointer = Box::into_raw(Box::new(rdma_cm_id {
            channel,
            context,
            ps,
            qp_type,
            ..Default::default()
        }));
        let id = Id { pointer, is_synchronous: wanted.is_null(), ..Default::default() };
        Ok(self.ids.entry(pointer).or_insert(id))
    }

    /// Takes out an identifier's unread events. A request is its listener's until it is read.
    fn take_events(&mut self, id: IdPtr) -> Result<impl Iterator<Item = Box<Event>> + use<>> {
        let channel = self.id(id)?.channel();
        let events = self.channels.get_mut(&channel).map(|it| it.remove(|event| event.owner == id));
        Ok(events.into_iter().flatten())
    }

    /// Moves an identifier and its unread events to `wanted`, or to a channel of its own if that is null.
    pub(crate) fn migrate(&mut self, pointer: IdPtr, wanted: ChannelPtr) -> Result<()> {
        let (old, was_synchronous) =
            self.id(pointer).map(|id| (id.channel(), id.is_synchronous))?;
        let channel = self.channel_or_new(wanted)?;
        let unread = self.take_events(pointer)?;
        let id = self.id(pointer)?;
        field!(id, channel).set(channel);
        id.is_synchronous = wanted.is_null();
        for event in unread {
            let about = event.c.id;
            given(self.channels.get_mut(&channel), "channel")?.push(event);
            if about != pointer {
                self.migrate(about, wanted)?;
            }
        }
        if was_synchronous && old != channel {
            self.destroy_channel(old);
        }
        Ok(())
    }

    /// Gives an identifier a new stage, and the event that says so.
    pub(crate) fn report(&mut self, stage: Stage, event: Box<Event>) -> Result<()> {
        let id = given(self.ids.get_mut(&event.owner), "id")?;
        id.stage = stage;
        id.post(&mut self.channels, event);
        Ok(())
    }

    /// Ends each connection and membership whose QP `is_it` picks.
    pub(crate) fn disconnect_where(
        &self,
        device: &mut AnyDevice,
        is_it: impl Fn(Option<Qp>) -> bool,
    ) {
        for endpoint in self.ids.values().flat_map(Id::endpoints) {
            if device.endpoint(endpoint).is_ok_and(|info| is_it(info.qp())) {
                // This fails only for a stale handle, and it has just been used.
                let _ = device.disconnect(endpoint);
            }
        }
    }

    pub(crate) fn destroy(
        &mut self,
        mut device: Option<&mut AnyDevice>,
        pointer: IdPtr,
    ) -> Result<()> {
        for unread in self.take_events(pointer)?.filter(|event| event.c.id != pointer) {
            self.destroy(device.as_deref_mut(), unread.c.id)?;
        }
        let Some(id) = self.ids.remove(&pointer) else { return Ok(()) };
        if id.is_synchronous {
            self.destroy_channel(id.channel());
        }
        // SAFETY: `create` made it, and it has left the table.
        drop(unsafe { Box::from_raw(pointer) });
        let Some(device) = device else { return Ok(()) };
        id.listeners.iter().try_for_each(|&listener| device.destroy_listener(listener))?;
        id.endpoints().try_for_each(|endpoint| device.destroy_endpoint(endpoint))?;
        Ok(id.stand_in.map_or(Ok(()), |qp| device.destroy_qp(qp))?)
    }
}
