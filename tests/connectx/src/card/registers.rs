//! The first BAR: the initialization segment, then the pages of doorbells.

use bareverbs_hal::PAGE_SIZE;

use super::state::Card;
use crate::ifc::{array, be32};
use crate::parts::limits::CLOCK_MHZ;
use crate::parts::objects::{FIRST_UAR, Id, Kind};
use crate::violation::Rule;

/// The size of a card's register space.
pub const BAR_LEN: usize = 32 << 20;

const FIRMWARE_VERSION: usize = 0x00;
const INTERFACE_REVISION: usize = 0x04;
const QUEUE_HIGH: usize = 0x10;
const QUEUE_LOW: usize = 0x14;
const COMMAND_DOORBELL: usize = 0x18;
const INITIALIZING: usize = 0x1fc;
const HEALTH_SEVERITY: usize = 0x238;
const HEALTH_SYNDROME: usize = 0x23c;
const TIMER_HIGH: usize = 0x1000;
const TIMER_LOW: usize = 0x1004;
const HEALTH_COUNTER: usize = 0x1010;

const ARM_CQ: usize = 0x20;
const ARM_EQ: usize = 0x40;
const UPDATE_EQ: usize = 0x48;
const SEND: usize = 0x800;
/// Each BlueFlame buffer starts with a send doorbell.
const BLUEFLAME_LEN: usize = 0x100;

/// The interface modes in [`QUEUE_LOW`].
const MODE_FULL: u32 = 0;
const MODE_DISABLED: u32 = 1;
const MODE_RESET: u32 = 7;
/// 2⁵ entries of 2⁶ bytes.
const QUEUE_SHAPE: u32 = 0x56;

/// "Reset flow required", and a critical severity.
const FATAL_SEVERITY: u32 = 0x82 << 24;
/// An internal error of the firmware's.
const FATAL_SYNDROME: u32 = 0x01 << 16;
const HEALTH_TICK_NANOS: u64 = 10_000_000;

fn halves(word: u64) -> [u32; 2] {
    let bytes = word.to_be_bytes();
    [be32(&bytes, 0), be32(&bytes, 4)]
}

impl Card {
    pub(crate) fn health_counter(&self) -> u32 {
        let [_, ticks] = halves(self.firmware_time().as_nanos() / HEALTH_TICK_NANOS);
        self.faults.frozen_counter.unwrap_or(ticks & 0xff_ffff)
    }

    fn is_initializing(&self) -> bool {
        self.faults.stays_initializing || self.firmware_time() < self.ready_at
    }

    fn answers(&self, offset: usize, len: usize) -> bool {
        let is_sound =
            matches!(len, 1 | 2 | 4 | 8) && offset.is_multiple_of(len) && offset < BAR_LEN;
        if !is_sound {
            self.report.note(Rule::Register, format!("an access of {len} bytes at {offset:#x}"));
        }
        is_sound && !self.faults.is_gone && !self.is_held_in_reset
    }

    fn register(&self, offset: usize) -> u32 {
        let timer = halves(self.firmware_time().as_nanos() / u64::from(1000 / CLOCK_MHZ));
        let mode = if self.queue.address.is_some() { MODE_FULL } else { MODE_DISABLED };
        match offset {
            FIRMWARE_VERSION => 35 << 16 | 16,
            INTERFACE_REVISION => 5 << 16 | 1000,
            QUEUE_HIGH => self.queue.high,
            QUEUE_LOW => halves(self.queue.address.unwrap_or(0))[1] | mode << 8 | QUEUE_SHAPE,
            INITIALIZING => u32::from(self.is_initializing()) << 31,
            HEALTH_SEVERITY if self.faults.is_fatal => FATAL_SEVERITY,
            HEALTH_SYNDROME if self.faults.is_fatal => FATAL_SYNDROME,
            TIMER_HIGH => timer[0],
            TIMER_LOW => timer[1],
            HEALTH_COUNTER => self.health_counter(),
            _ => 0,
        }
    }

    pub(crate) fn read(&self, offset: usize, into: &mut [u8]) {
        if !self.answers(offset, into.len()) {
            return into.fill(0xff);
        }
        for (at, byte) in (offset..).zip(into) {
            *byte = self.register(at & !3).to_be_bytes()[at % 4];
        }
    }

    /// Says whether the write may have given the card work.
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) -> bool {
        if !self.answers(offset, bytes.len()) {
            return false;
        } else if offset >= FIRST_UAR as usize * PAGE_SIZE {
            return !self.faults.is_fatal && self.write_uar(offset, bytes);
        }
        match (offset, bytes.len()) {
            _ if self.is_initializing() => {
                self.report
                    .note(Rule::Register, format!("a write to {offset:#x} while initializing"));
            }
            (QUEUE_HIGH, 4) => self.queue.high = be32(bytes, 0),
            (QUEUE_LOW, 4) => self.set_queue(be32(bytes, 0)),
            (COMMAND_DOORBELL, 4) => self.ring_commands(be32(bytes, 0)),
            (_, len) => {
                self.report.note(Rule::Register, format!("a write of {len} bytes to {offset:#x}"))
            }
        }
        offset == COMMAND_DOORBELL
    }

    fn set_queue(&mut self, low: u32) {
        match low >> 8 & 0xf {
            MODE_FULL if self.queue.is_idle() => {
                self.queue.address =
                    Some(u64::from(self.queue.high) << 32 | u64::from(low & !0xfff));
            }
            MODE_DISABLED | MODE_RESET => self.reset(),
            _ => self
                .report
                .note(Rule::Register, format!("the command queue cannot move to {low:#x}")),
        }
    }

    fn write_uar(&mut self, offset: usize, bytes: &[u8]) -> bool {
        let (uar, within) = (halves((offset / PAGE_SIZE) as u64)[1], offset % PAGE_SIZE);
        if !self.own.objects.has(Id(Kind::Uar, uar)) {
            self.report.note(Rule::Doorbell, format!("UAR {uar:#x} is not allocated"));
            return false;
        } else if !self.is_bus_master {
            self.report.note(Rule::Dma, "a doorbell while bus mastering is off");
            return false;
        }
        let is_long = |at: usize| at == ARM_CQ || at >= SEND && at.is_multiple_of(BLUEFLAME_LEN);
        let doorbell = match bytes.len() {
            4 if matches!(within, ARM_EQ | UPDATE_EQ) => {
                self.ring_eq(uar, be32(bytes, 0), within == ARM_EQ);
                return false;
            }
            8 if is_long(within) => array(bytes, 0),
            4 if is_long(within) => {
                self.halves.insert(offset, array(bytes, 0));
                return false;
            }
            4 if self.halves.contains_key(&(offset - 4)) => {
                let first = self.halves.remove(&(offset - 4)).unwrap_or_default();
                array(&[&first, bytes].concat(), 0)
            }
            // The rest of a BlueFlame copy. The model reads each WQE from its ring.
            _ if within >= SEND && within % BLUEFLAME_LEN >= 8 => return false,
            len => {
                self.report
                    .note(Rule::Doorbell, format!("{len} bytes at {within:#x} are no doorbell"));
                return false;
            }
        };
        if within < SEND {
            self.arm_cq(uar, doorbell);
        } else {
            self.ring_send(uar, doorbell);
        }
        within >= SEND
    }
}
