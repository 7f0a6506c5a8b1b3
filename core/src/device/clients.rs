//! The clients of a device: whose turn it is, and what each keeps for itself.

use core::task::Waker;

use super::Device;
use crate::error::ensure;
use crate::event::EventQueue;
use crate::handle::{DeviceId, Handle};
use crate::storage::Block;
use crate::{Arena, Capacity, CompletionHandler, Error, EventHandler, Provider, Result, Status};

pub(super) struct ClientRecord {
    pub(super) id: DeviceId,
    pub(super) context: u64,
    pub(super) is_closed: bool,
    pub(super) events: EventQueue,
    /// The task that waits for an event.
    pub(super) waiter: Option<Waker>,
    pub(super) on_event: Option<EventHandler>,
    pub(super) on_completion: Option<CompletionHandler>,
    /// Events have come since its handler was last called.
    pub(super) has_news: bool,
}

impl ClientRecord {
    fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        Ok(Self {
            id: DeviceId::unique()?,
            context: 0,
            is_closed: false,
            events: EventQueue::new(arena, capacity.events())?,
            waiter: None,
            on_event: None,
            on_completion: None,
            has_news: false,
        })
    }
}

pub(super) struct Clients {
    /// Whoever made the device. Verbs are its own unless a `Client` has the lock.
    first: ClientRecord,
    others: Block<Option<ClientRecord>>,
    current: Option<usize>,
    /// The first client has left the device to the others.
    is_handed_over: bool,
    open_others: u32,
    /// The client that has claimed the connection manager's role.
    pub(super) cm_role: Option<DeviceId>,
}

/// Names a client that was opened on a shared device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    slot: usize,
    id: DeviceId,
}

impl Clients {
    pub(super) const fn bytes(capacity: &Capacity) -> usize {
        let others = capacity.clients() as usize;
        let events = EventQueue::bytes(capacity.events()).saturating_mul(others.saturating_add(1));
        Arena::bytes_for::<Option<ClientRecord>>(others).saturating_add(events)
    }

    pub(super) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        Ok(Self {
            first: ClientRecord::new(arena, capacity)?,
            others: arena.block(capacity.clients() as usize, |_| None)?,
            current: None,
            is_handed_over: false,
            open_others: 0,
            cm_role: None,
        })
    }

    pub(super) fn current(&self) -> &ClientRecord {
        self.current.and_then(|slot| self.others.get(slot)?.as_ref()).unwrap_or(&self.first)
    }

    pub(super) fn current_mut(&mut self) -> &mut ClientRecord {
        let other = self.current.and_then(|slot| self.others.get_mut(slot)?.as_mut());
        other.unwrap_or(&mut self.first)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut ClientRecord> {
        core::iter::once(&mut self.first).chain(self.others.iter_mut().flatten())
    }

    pub(super) fn find(&mut self, id: DeviceId) -> Option<&mut ClientRecord> {
        self.iter_mut().find(|client| client.id == id)
    }

    /// Whether nobody has the device open.
    #[inline]
    pub(super) const fn is_empty(&self) -> bool {
        self.is_handed_over && self.open_others == 0
    }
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
