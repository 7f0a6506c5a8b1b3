//! From reset to a firmware that takes verbs, and back.

#![allow(unsafe_code)]

use bareverbs::{Error, Result, Status};
use bareverbs_hal::PAGE_SIZE;
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::OutputPin;

use super::pages::Stage;
use super::registers::*;
use super::slot::{CHAIN_BYTES, Slot, Slots};
use super::{Card, EventQueue, Kind};
use crate::ifc::*;

/// The revision of the command interface.
const INTERFACE: u32 = 5;
/// The revision of the commands, from ConnectX-4 on.
const ISSI: u8 = 1;

/// Resets a card through its PERST# line, which is active low. It takes 200 ms.
///
/// This is for boards that have that line on a pin, and the way to recover a card that has failed. It
/// clears the card's PCI configuration too, so set that up afterwards, and then [`open`](crate::open).
///
/// # Errors
///
/// Those of the pin.
pub fn reset<P: OutputPin>(perst: &mut P, delay: &mut impl DelayNs) -> Result<(), P::Error> {
    perst.set_low()?;
    delay.delay_ms(100);
    perst.set_high()?;
    // PCI Express allows a device this long before it must answer.
    delay.delay_ms(100);
    Ok(())
}

const fn halves(word: u32) -> [u16; 2] {
    [(word >> 16) as u16, (word & 0xffff) as u16]
}

impl Card {
    /// Whether this works or not, [`shut_down`](Self::shut_down) undoes it.
    pub(crate) fn start(&mut self, owner: [u8; 16]) -> Result<()> {
        self.await_firmware()?;
        self.set_up_commands()?;
        self.await_firmware()?;
        self.tell(op::ENABLE_HCA, &mut { enable_hca_in::ZERO })?;
        self.is_enabled = true;
        self.agree_on_commands()?;
        self.give_startup_pages(Stage::Boot)?;
        self.choose_modes()?;
        self.give_startup_pages(Stage::Init)?;

        let mut input = init_hca_in::ZERO;
        if self.caps.takes_owner_id {
            input.set_bytes(init_hca_in::SW_OWNER_ID, &owner);
        }
        self.tell(op::INIT_HCA, &mut input)?;
        self.at_shutdown(op::TEARDOWN_HCA, &teardown_hca_in::ZERO)?;
        self.read_caps()?;

        let uar = self.create_plain(Kind::UAR)?;
        self.uar = Uar(self.keep(Kind::UAR, uar)?.0);
        if self.uar.0 as usize >= self.bus.register_bytes() / Uar::BYTES {
            return Err(Error::new(
                Status::InvalidParameter,
                "the card's doorbells are beyond the BAR",
            ));
        }
        self.page_requests = Some(EventQueue::for_pages(self)?);
        Ok(())
    }

    fn await_firmware(&mut self) -> Result<()> {
        self.check_registers()?;
        let is_ready = |card: &mut Self| card.bus.read(INITIALIZING) >> 31 == 0;
        if self.wait(self.timeout.saturating_mul(2), is_ready)? {
            Ok(())
        } else {
            Err(Error::new(Status::Timeout, "the card's firmware did not start"))
        }
    }

    fn set_up_commands(&mut self) -> Result<()> {
        let [minor, major] = halves(self.bus.read(FIRMWARE_REVISION));
        let [interface, patch] = halves(self.bus.read(INTERFACE_REVISION));
        self.caps.firmware = [major, minor, patch];
        let shape = self.bus.read(COMMAND_QUEUE_LOW);
        let (log_len, log_stride) = (shape >> 4 & 0xf, shape & 0xf);
        let fits =
            (1..=5).contains(&log_len) && (6..=12u32.saturating_sub(log_len)).contains(&log_stride);
        if u32::from(interface) != INTERFACE || !fits {
            return Err(Error::new(Status::NotSupported, "the card's command interface"));
        }

        let queue = self.allocate_for_good(PAGE_SIZE)?;
        let mut slot = |index: u32| {
            let offset = (index as usize).wrapping_shl(log_stride);
            let chains = self.allocate_for_good(2 * CHAIN_BYTES)?;
            let (input, output) =
                (chains.part(0, CHAIN_BYTES)?, chains.part(CHAIN_BYTES, CHAIN_BYTES)?);
            Ok::<_, Error>(Slot {
                index,
                entry: queue.part(offset, Slot::ENTRY_BYTES)?,
                input,
                output,
            })
        };
        let last = 1u32.wrapping_shl(log_len).wrapping_sub(1);
        self.slots = Some(Slots { general: slot(0)?, pages: slot(last)? });
        self.bus.write(COMMAND_QUEUE_HIGH, (queue.bus().get() >> 32) as u32);
        self.bus.write(COMMAND_QUEUE_LOW, (queue.bus().get() & 0xffff_ffff) as u32);
        Ok(())
    }

    fn agree_on_commands(&mut self) -> Result<()> {
        let output =
            self.ask(op::QUERY_ISSI, &mut { query_issi_in::ZERO }, query_issi_out::ZERO)?;
        if output.field(query_issi_out::SUPPORTED_ISSI_DW0) & 1 << ISSI == 0 {
            return Err(Error::new(Status::NotSupported, "the card's firmware is too old"));
        }
        self.tell(op::SET_ISSI, { set_issi_in::ZERO }.set(set_issi_in::CURRENT_ISSI, ISSI))
    }

    /// Takes apart what the driver built. If any step fails, all memory that the card knows of stays
    /// allocated.
    ///
    /// # Safety
    ///
    /// No span from [`allocate_for_good`](Self::allocate_for_good) is used again.
    pub(crate) unsafe fn shut_down(&mut self) -> Result<()> {
        // Even after a refusal, `TEARDOWN_HCA` is the best hope of stopping the card.
        let mut outcome = self.ensure_heard();
        while let Some(mut undo) = self.undo.pop() {
            outcome = self.tell(undo.opcode, &mut undo.input).and(outcome);
        }
        self.page_requests = None;
        outcome?;
        if self.is_enabled {
            self.reclaim_pages()?;
            self.tell(op::DISABLE_HCA, &mut { disable_hca_in::ZERO })?;
        }
        self.slots = None;
        while let Some(pages) = self.kept.pop() {
            // SAFETY: they came from `allocate`, and the card has let go of everything.
            unsafe { self.bus.dma().free(pages) };
        }
        Ok(())
    }
}
