//! Opening and closing clients, and acting as one of them.

use super::Device;
use super::roster::ClientRecord;
use crate::error::ensure;
use crate::handle::{DeviceId, Handle};
use crate::{Error, Provider, Result, Status};

/// Names a client that was opened on a shared device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    slot: usize,
    id: DeviceId,
}

impl<P: Provider + ?Sized> Device<P> {
    /// A word of this client's own. It is 0 until it is set.
    pub fn context(&self) -> u64 {
        self.clients.current().context
    }

    /// Sets [`context`](Self::context).
    pub fn set_context(&mut self, context: u64) {
        self.clients.current_mut().context = context;
    }

    /// Makes this client the device's connection manager until it closes. It then gets the
    /// [`CommEstablished`](crate::EventKind::CommEstablished) events of every client's QPs, and may
    /// ask for their [numbers](Self::qpn) and create [QP 1](crate::QpType::Gsi).
    ///
    /// # Errors
    ///
    /// `Busy` if another client has the role.
    pub fn claim_cm_role(&mut self) -> Result<()> {
        self.ensure_open()?;
        let holder = *self.clients.cm_role.get_or_insert(self.id);
        ensure(holder == self.id, Status::Busy, "another client is the connection manager")
    }

    /// `handle`, unless it is another client's or another device's.
    #[inline]
    pub(super) fn own<H: Handle>(&self, handle: H) -> Result<H> {
        ensure(handle.owner() == self.id, Status::InvalidHandle, H::NAME).map(|()| handle)
    }

    pub(super) fn ensure_open(&self) -> Result<()> {
        self.ensure_present()?;
        ensure(!self.clients.current().is_closed, Status::DeviceRemoved, "the device is closed")
    }

    pub(crate) fn ensure_present(&self) -> Result<()> {
        ensure(!self.is_removed, Status::DeviceRemoved, "the device was removed")
    }

    /// Makes the verbs that follow those of a client, or of the first one.
    #[inline]
    pub(crate) fn enter(&mut self, client: Option<Ticket>) {
        let others = &self.clients.others;
        self.clients.current = client.map(|ticket| ticket.slot).filter(|&slot| {
            others.get(slot).and_then(|record| Some(record.as_ref()?.id))
                == client.map(|ticket| ticket.id)
        });
        self.id = self.clients.current().id;
    }

    pub(crate) fn add_client(&mut self) -> Result<Ticket> {
        self.ensure_present()?;
        let mut slots = self.clients.others.iter_mut().enumerate();
        let (slot, free) = slots
            .find(|(_, slot)| slot.is_none())
            .ok_or(Error::new(Status::InsufficientResources, "max_clients"))?;
        let id = free.insert(ClientRecord::new(self.arena, &self.limits)?).id;
        self.clients.open_others = self.clients.open_others.saturating_add(1);
        self.hasten();
        Ok(Ticket { slot, id })
    }

    /// Closes the current client, destroys its objects and frees its slot.
    pub(crate) fn remove_client(&mut self) {
        let (Some(slot), id) = (self.clients.current, self.id) else { return };
        self.close();
        self.destroy_objects(|owner| owner == id);
        if let Some(record) = self.clients.others.get_mut(slot).and_then(Option::take) {
            self.displace(record.waiter);
            self.clients.open_others = self.clients.open_others.saturating_sub(1);
        }
    }

    /// Closes the first client, so that the device runs only while others have it open.
    pub(crate) fn hand_over(&mut self) -> Result<()> {
        self.ensure_present()?;
        ensure(!self.clients.is_handed_over, Status::Busy, "the device is in a registry")?;
        let has_objects = self.pds.owned_by(self.id).next().is_some()
            || self.queues.cqs.owned_by(self.id).next().is_some()
            || self.agents.table.owned_by(self.id).next().is_some()
            || self.cm.has_objects_of(self.id);
        ensure(!has_objects, Status::Busy, "the device has objects that belong to no client")?;
        self.close();
        self.clients.is_handed_over = true;
        Ok(())
    }

    /// Runs `each` as every client in turn.
    pub(super) fn for_each_client(&mut self, mut each: impl FnMut(&mut Self)) {
        let before = self.clients.current;
        for slot in (0..self.clients.others.len()).map(Some).chain([None]) {
            if slot.is_none_or(|slot| matches!(self.clients.others.get(slot), Some(Some(_)))) {
                self.clients.current = slot;
                self.id = self.clients.current().id;
                each(self);
            }
        }
        self.clients.current = before;
        self.id = self.clients.current().id;
    }
}
