//! A card on its link, and the handle by which drivers and tests share it.

use std::convert::Infallible;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use bareverbs::Instant;
use bareverbs_hal::{BusAddr, Direction, Hca, Link};
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::{ErrorType, OutputPin};

use crate::card::{BAR_LEN, Card, Options, Summary};
use crate::faults::CommandFault;
use crate::grants::Grants;
use crate::parts::command_queue::LoggedCommand;
use crate::violation::Violation;

/// The most frames taken in, and the most rounds of sending, in one call.
const BURST: usize = 64;
/// How soon to try again on a link that has no room.
const BUSY_RETRY: Duration = Duration::from_micros(50);

pub(crate) struct Machine<L> {
    pub(crate) card: Card,
    pub(crate) grants: Grants,
    link: L,
}

impl<L: Link> Machine<L> {
    /// Has the card do what it can. Gives how soon it can do more, if it did not finish.
    fn work(&mut self) -> Option<Duration> {
        let mut again = Some(Duration::ZERO);
        for _ in 0..BURST {
            let mut has_worked = self.card.work();
            while let Some(frame) = self.card.egress.front()
                && self.link.transmit(frame.len(), |room| room.copy_from_slice(frame)).is_ok()
            {
                self.card.egress.pop_front();
                // Queues may have waited for the room.
                has_worked = true;
            }
            if !self.card.egress.is_empty() || !has_worked {
                again = (!self.card.egress.is_empty()).then_some(BUSY_RETRY);
                break;
            }
        }
        self.link.flush();
        again
    }
}

/// A card. Clones are the same card, and each is its [`Hca`] and a [`DelayNs`] that moves the
/// firmware's clock on without sleeping.
///
/// A command ends inside the write of its doorbell, unless it is delayed or waits for pages. Frames
/// leave inside the write of theirs. Frames come in, and the wire's timers run, only in
/// [`poll`](Self::poll).
pub struct Model<L>(Arc<Mutex<Machine<L>>>);

impl<L: Link> Model<L> {
    /// A card that has just been given power. It has the link's MAC address, and an MTU up to the
    /// link's. The link must deliver all multicast frames.
    pub fn new(mut link: L, options: Options) -> Self {
        let (card, grants) = (Card::new(&mut link, options), Grants::new(options.scatters_pages));
        Self(Arc::new(Mutex::new(Machine { card, grants, link })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Machine<L>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its reset line.
    pub fn reset_line(&self) -> ResetLine<L> {
        ResetLine(self.clone())
    }

    /// Lends its link.
    pub fn with_link<T>(&self, work: impl FnOnce(&mut L) -> T) -> T {
        work(&mut self.lock().link)
    }

    /// Takes frames in, runs timers and sends frames. Gives the time at which it next needs a call
    /// even if nothing arrives. A doorbell can bring that time forward.
    pub fn poll(&self, now: Instant) -> Option<Instant> {
        let machine = &mut *self.lock();
        let Machine { card, link, .. } = machine;
        card.set_time(now);
        card.set_carrier(link.carrier());
        let has_more = (0..BURST).all(|_| link.receive(|frame| card.receive(frame)).is_some());
        let again = machine.work();
        let again = has_more.then_some(Duration::ZERO).or(again);
        Instant::earliest(again.map(|span| now.after(span)), machine.card.deadline())
    }

    /// The MSI-X vectors that have fired since the last call, as bits.
    pub fn take_interrupts(&self) -> u32 {
        self.lock().card.take_interrupts()
    }

    /// The first thousand mistakes of its driver's.
    pub fn violations(&self) -> Vec<Violation> {
        self.lock().card.report.all().clone()
    }

    /// As [`violations`](Self::violations), and forgets them.
    pub fn take_violations(&self) -> Vec<Violation> {
        mem::take(&mut self.lock().card.report.all())
    }

    /// The commands that have ended since the last call.
    pub fn take_commands(&self) -> Vec<LoggedCommand> {
        mem::take(&mut self.lock().card.log)
    }

    /// What it holds, and has counted.
    pub fn summary(&self) -> Summary {
        self.lock().card.summary()
    }
}

/// Faults.
impl<L: Link> Model<L> {
    /// Has `fault` happen to the next command with `opcode`.
    pub fn inject(&self, opcode: u16, fault: CommandFault) {
        self.lock().card.faults.commands.push((Some(opcode), 0, fault));
    }

    /// Has `fault` happen to whichever command comes after `skip` others.
    pub fn inject_after(&self, skip: usize, fault: CommandFault) {
        self.lock().card.faults.commands.push((None, skip, fault));
    }

    /// Runs the stalled commands.
    pub fn resume_commands(&self) {
        self.lock().card.resume_commands();
    }

    /// Has the firmware want `pages` more, or fewer if it is negative, than its objects need.
    pub fn want_pages(&self, pages: i32) {
        self.lock().card.want_pages(pages);
    }

    /// Ends the next WQE that any QP starts with an error CQE of this [syndrome](crate::ifc::syndrome).
    pub fn fail_next_wqe(&self, syndrome: u8) {
        self.lock().card.faults.wqe = Some(syndrome);
    }

    /// Has the card write the entries that `forge` gives in place of its next CQE that no earlier call
    /// has claimed. The owner bit is 0 in the entry that `forge` gets; a 1 makes it the wrong lap's.
    pub fn forge_next_cqe(&self, forge: impl FnOnce([u8; 64]) -> Vec<[u8; 64]> + Send + 'static) {
        self.lock().card.faults.cqes.push_back(Box::new(forge));
    }

    /// As [`forge_next_cqe`](Self::forge_next_cqe), for an EQE.
    pub fn forge_next_eqe(&self, forge: impl FnOnce([u8; 64]) -> Vec<[u8; 64]> + Send + 'static) {
        self.lock().card.faults.eqes.push_back(Box::new(forge));
    }

    /// Has `forge` change the reply to every command from now on, given its opcode. The command has had
    /// its true effect, and is logged with its true status. `forge` must not use the model.
    pub fn forge_replies(&self, forge: impl FnMut(u16, &mut [u8]) + Send + 'static) {
        self.lock().card.faults.replies = Some(Box::new(forge));
    }

    /// Forgets the faults that have been ordered for commands, WQEs, CQEs and EQEs still to come.
    pub fn cancel_faults(&self) {
        let faults = &mut self.lock().card.faults;
        faults.commands.clear();
        faults.cqes.clear();
        faults.eqes.clear();
        (faults.replies, faults.wqe) = (None, None);
    }

    /// Puts a fatal error in the health buffer. Until a reset, no command ends and no queue moves.
    pub fn report_fatal_error(&self) {
        self.lock().card.faults.is_fatal = true;
    }

    /// Stops the health counter until a reset. All else goes on.
    pub fn freeze_health_counter(&self) {
        let card = &mut self.lock().card;
        card.faults.frozen_counter = Some(card.health_counter());
    }

    /// Has registers read as all ones and take no writes. The card's DMA goes on, as the worst case.
    pub fn set_gone(&self, is_gone: bool) {
        self.lock().card.faults.is_gone = is_gone;
    }

    /// Keeps the "initializing" bit set, also through resets.
    pub fn set_stays_initializing(&self, stays: bool) {
        self.lock().card.faults.stays_initializing = stays;
    }
}

/// For whoever puts the card on a PCI bus.
impl<L: Link> Model<L> {
    /// Reads registers.
    pub fn read_bar(&self, offset: usize, into: &mut [u8]) {
        self.lock().card.read(offset, into);
    }

    /// Writes registers, in one access.
    pub fn write_bar(&self, offset: usize, bytes: &[u8]) {
        let mut machine = self.lock();
        if machine.card.write(offset, bytes) {
            machine.work();
        }
    }

    /// Sets whether it may reach memory at all, which it may at first.
    pub fn set_bus_master(&self, is_master: bool) {
        self.lock().card.is_bus_master = is_master;
    }

    /// Resets it, as a function-level reset does.
    pub fn reset(&self) {
        self.lock().card.reset();
    }

    /// Lets it reach `memory` at `address`.
    ///
    /// # Safety
    ///
    /// The memory stays valid for `direction` until it is [unmapped](Self::unmap).
    pub unsafe fn map(&self, address: BusAddr, memory: NonNull<[u8]>, direction: Direction) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.lock().card.bus_mut().map(address.get(), memory, direction) };
    }

    /// Undoes each [`map`](Self::map) whose address is in `range`.
    pub fn unmap(&self, range: Range<BusAddr>) {
        self.lock().card.bus_mut().unmap(range.start.get()..range.end.get());
    }
}

impl<L> Clone for Model<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<L> fmt::Debug for Model<L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Model").finish_non_exhaustive()
    }
}

// SAFETY: every access takes the one card's lock, which orders it with all others and with memory.
unsafe impl<L: Link + Send + 'static> Hca for Model<L> {
    fn byte_len(&self) -> usize {
        BAR_LEN
    }

    fn read(&self, offset: usize) -> [u8; 4] {
        let mut value = [0; 4];
        self.read_bar(offset, &mut value);
        value
    }

    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        self.write_bar(offset, &value);
    }

    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        self.write_bar(offset, &value);
    }
}

impl<L: Link> DelayNs for Model<L> {
    fn delay_ns(&mut self, nanos: u32) {
        self.lock().card.pass_time(Duration::from_nanos(nanos.into()));
    }
}

/// A card's PERST#: low holds it in reset, where it reads as all ones.
#[derive(Debug)]
pub struct ResetLine<L>(Model<L>);

impl<L> ErrorType for ResetLine<L> {
    type Error = Infallible;
}

impl<L: Link> OutputPin for ResetLine<L> {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.0.lock().card.hold_in_reset(true);
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.0.lock().card.hold_in_reset(false);
        Ok(())
    }
}
