//! Where tasks wait to be woken, and the marks that say which calls are due.

use core::task::Waker;

use crate::handle::Handle;
use crate::storage::{Block, Marks};
use crate::{Arena, Capacity, Endpoint, EndpointState, Instant, Result};

pub(super) struct Calls {
    /// The CQs that have notified.
    pub(super) cqs: Marks,
    /// Some client may have news, or be closed with a task waiting.
    pub(super) for_clients: bool,
    pub(super) waiters: Waiters,
    /// The device is behind a lock, whose holder makes the calls after releasing it.
    pub(super) is_deferred: bool,
    /// Tasks whose place another has taken, or whose object is gone.
    pub(super) displaced: heapless::Vec<Waker, 4, u8>,
    /// The task that polls the device, and when it would do so unasked.
    pub(super) runner: Option<(Waker, Option<Instant>)>,
}

impl Calls {
    pub(super) const fn bytes(capacity: &Capacity) -> usize {
        Marks::bytes(capacity.cqs()).saturating_add(Waiters::bytes(capacity))
    }

    pub(super) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        Ok(Self {
            cqs: Marks::new(arena, capacity.cqs())?,
            for_clients: false,
            waiters: Waiters::new(arena, capacity)?,
            is_deferred: false,
            displaced: heapless::Vec::new(),
            runner: None,
        })
    }
}

/// The task that waits on each slot's listener or endpoint.
pub(super) struct Waiters {
    pub(super) listeners: Block<Option<Waker>>,
    /// With the endpoint, and the state that the task saw.
    pub(super) endpoints: Block<(Option<Waker>, Endpoint, EndpointState)>,
    /// How far the search for tasks to wake has come, counting listeners and then endpoints.
    pub(super) search: Option<usize>,
    /// Whether any task has ever waited. Until then there is nothing to search.
    pub(super) is_used: bool,
}

impl Waiters {
    pub(super) const fn bytes(capacity: &Capacity) -> usize {
        let endpoints = capacity.endpoints() as usize;
        Arena::bytes_for::<Option<Waker>>(capacity.listeners() as usize)
            .saturating_add(Arena::bytes_for::<(Option<Waker>, Endpoint, EndpointState)>(endpoints))
    }

    pub(super) fn new(arena: Arena, capacity: &Capacity) -> Result<Self> {
        let nobody = |_| (None, Endpoint::NONE, EndpointState::Requested);
        Ok(Self {
            listeners: arena.block(capacity.listeners() as usize, |_| None)?,
            endpoints: arena.block(capacity.endpoints() as usize, nobody)?,
            search: None,
            is_used: false,
        })
    }
}

/// Puts `waker` in `place`, and gives the task that it displaces.
pub(super) fn register(place: &mut Option<Waker>, waker: &Waker) -> Option<Waker> {
    let is_same = place.as_ref().is_some_and(|old| old.will_wake(waker));
    if is_same { None } else { place.replace(waker.clone()) }
}
