//! Noticing that the card has failed.

use core::time::Duration;

use bareverbs::{Error, Instant, Result, Status};

use super::Card;
use super::registers::*;
use crate::ifc::{nop_in, op};

const INTERVAL: Duration = Duration::from_secs(2);
/// The firmware must answer a command once its counter has stood still for this many intervals.
const MISSES: u8 = 3;

const GONE: Error = Error::new(Status::DeviceRemoved, "the card reads as all ones");
const BROKEN: Error = Error::new(Status::InternalError, "the card's firmware needs a reset");
const DISABLED: Error = Error::new(Status::InternalError, "the card has been disabled or reset");

impl Card {
    /// The firmware's code for its latest complaint, fatal or not.
    pub(crate) fn health_syndrome(&self) -> u8 {
        let [_, syndrome, ..] = self.bus.read(HEALTH_SYNDROME).to_be_bytes();
        syndrome
    }

    /// Gives the card up if its registers say so.
    pub(super) fn check_registers(&mut self) -> Result<()> {
        let interface = self.bus.read(COMMAND_QUEUE_LOW);
        if interface == u32::MAX {
            Err(self.abandon(GONE))
        } else if !self.is_enabled {
            // What the rest say is left over from before the firmware started.
            Ok(())
        } else if self.bus.read(HEALTH_SEVERITY) >> 31 == 1 && self.health_syndrome() != 0 {
            Err(self.abandon(BROKEN))
        } else if matches!(interface >> 8 & 7, INTERFACE_DISABLED | INTERFACE_RESET) {
            Err(self.abandon(DISABLED))
        } else {
            Ok(())
        }
    }

    /// Checks the card if that is due, and says when it is next.
    #[inline]
    pub(crate) fn watch(&mut self, now: Instant) -> Result<Instant> {
        match self.health.due {
            Some(due) if now < due => self.ensure_alive().map(|()| due),
            _ => self.check_health().map(|()| *self.health.due.insert(now.after(INTERVAL))),
        }
    }

    #[cold]
    fn check_health(&mut self) -> Result<()> {
        self.ensure_alive()?;
        self.check_registers()?;
        let (counter, health) = (self.bus.read(HEALTH_COUNTER), &mut self.health);
        let has_moved = core::mem::replace(&mut health.counter, counter) != counter;
        health.misses = if has_moved { 0 } else { health.misses.saturating_add(1) };
        if health.misses >= MISSES {
            health.misses = 0;
            // Only the lack of an answer counts.
            _ = self.tell(op::NOP, &mut { nop_in::ZERO });
        }
        self.ensure_alive()
    }
}
