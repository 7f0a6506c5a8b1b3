//! The clients of a device: whose turn it is, and what each keeps for itself.

use core::task::Waker;

use crate::event::EventQueue;
use crate::handle::DeviceId;
use crate::storage::Block;
use crate::{Arena, Capacity, CompletionHandler, EventHandler, Result};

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
    pub(super) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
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
    pub(super) others: Block<Option<ClientRecord>>,
    pub(super) current: Option<usize>,
    /// The first client has left the device to the others.
    pub(super) is_handed_over: bool,
    pub(super) open_others: u32,
    /// The client that has claimed the connection manager's role.
    pub(super) cm_role: Option<DeviceId>,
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
