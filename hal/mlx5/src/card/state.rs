//! What the driver holds of the firmware, and how it waits for it.

use core::mem::ManuallyDrop;
use core::time::Duration;

use bareverbs::{Arena, Error, Instant, Result, Status};
use bareverbs_hal::Mapped;
use heapless::Vec;

use super::events::EventQueue;
use super::pool::FirmwarePages;
use super::registers::{COMMAND_QUEUE_LOW, INTERFACE_DISABLED, Uar};
use super::slot::Slots;
use super::{Bus, Caps};
use crate::ifc::Opcode;
use crate::{Config, Counters, FailedCommand};

/// How long a pause between two looks at the card gets, in microseconds.
const LONGEST_PAUSE: u32 = 1000;

pub(crate) struct Card<B: ?Sized = dyn Bus> {
    pub(crate) caps: Caps,
    pub(crate) uar: Uar,
    pub(crate) counters: Counters,
    pub(crate) failed_command: Option<FailedCommand>,
    /// Why the card is of no more use.
    failure: Option<Error>,
    /// It has stopped answering too, so nothing more is asked of it and nothing that it has is freed.
    is_abandoned: bool,
    pub(super) timeout: Duration,
    pub(super) vector: u16,
    pub(super) health: Health,
    pub(super) slots: Option<Slots>,
    /// Taken while a request is served, whose own commands must not start on another.
    pub(super) pages: Option<FirmwarePages>,
    pub(super) page_requests: Option<EventQueue>,
    /// The commands that take apart what the driver has built for itself, the last one first.
    pub(super) undo: Vec<Undo, 24>,
    /// The memory of all that.
    pub(super) kept: Vec<Mapped, 16>,
    pub(super) is_enabled: bool,
    /// The driver drops it last of all, unless the card or a lane may still use its pages.
    pub(crate) bus: ManuallyDrop<B>,
}

impl<B> Card<B> {
    /// Does not touch the card yet.
    pub(crate) fn new(bus: B, config: &Config, arena: Arena) -> Result<Self> {
        Ok(Self {
            caps: Caps::default(),
            uar: Uar(0),
            counters: Counters::default(),
            failed_command: None,
            failure: None,
            is_abandoned: false,
            timeout: config.timeout,
            vector: config.vector,
            health: Health::default(),
            slots: None,
            pages: Some(FirmwarePages::new(arena, config.firmware_bytes)?),
            page_requests: None,
            undo: Vec::new(),
            kept: Vec::new(),
            is_enabled: false,
            bus: ManuallyDrop::new(bus),
        })
    }
}

impl Card {
    pub(crate) const fn bytes(config: &Config) -> usize {
        FirmwarePages::bytes(config.firmware_bytes)
    }

    pub(crate) fn ensure_alive(&self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    /// Whether commands can still be given, though the card may have failed.
    pub(crate) fn ensure_heard(&self) -> Result<()> {
        if self.is_abandoned { self.ensure_alive() } else { Ok(()) }
    }

    /// Gives up a card that does not answer, and tells it to stop in case it still listens.
    pub(crate) fn abandon(&mut self, why: Error) -> Error {
        if !core::mem::replace(&mut self.is_abandoned, true) && self.is_enabled {
            let queue = self.bus.read(COMMAND_QUEUE_LOW) & !0xfff;
            self.bus.write(COMMAND_QUEUE_LOW, queue | INTERFACE_DISABLED << 8);
        }
        self.fail(why)
    }

    /// Gives up a card that can still be told to stop its queues. The first reason stays.
    pub(crate) fn fail(&mut self, why: Error) -> Error {
        *self.failure.get_or_insert(why)
    }

    /// The board's delay is safe code, and may panic in the middle of a command. Nobody then learns what
    /// the card has done, so it counts as abandoned until the delay has returned.
    fn pause(&mut self, microseconds: u32) {
        let before = (self.failure, self.is_abandoned);
        self.fail(Error::new(Status::InternalError, "the board's delay has panicked"));
        self.is_abandoned = true;
        self.bus.pause(microseconds);
        (self.failure, self.is_abandoned) = before;
    }

    /// Looks at the card until `is_done`, and says whether that was within `limit`.
    pub(crate) fn wait(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&mut Self) -> bool,
    ) -> Result<bool> {
        let (mut left, mut pause) = (limit, 1u32);
        while !is_done(self) {
            self.ensure_heard()?;
            if pause == LONGEST_PAUSE {
                self.check_registers()?;
            }
            if left.is_zero() {
                return Ok(false);
            }
            self.pause(pause);
            left = left.saturating_sub(Duration::from_micros(pause.into()));
            pause = pause.saturating_add(pause.div_ceil(4)).min(LONGEST_PAUSE);
        }
        Ok(true)
    }
}

pub(super) struct Undo {
    pub(super) opcode: Opcode,
    pub(super) input: Vec<u8, 64>,
}

#[derive(Default)]
pub(super) struct Health {
    pub(super) due: Option<Instant>,
    pub(super) counter: u32,
    pub(super) misses: u8,
}
