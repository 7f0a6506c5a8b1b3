//! Running one command to its end.

#![allow(unsafe_code)]

use bareverbs::{Error, Result, Status};

use super::slot::{Slot, Slots, chain_bytes};
use super::{Card, List};
use crate::FailedCommand;
use crate::ifc::{Fields, Opcode, access_register_in, access_register_out, nop_in, nop_out, op};

const TIMED_OUT: Error = Error::new(Status::Timeout, "the card did not finish a command");

/// What the firmware's statuses mean to a program.
const fn status_of(code: u8) -> Status {
    match code {
        0x02 => Status::NotSupported,
        0x03 | 0x05 | 0x0a => Status::InvalidParameter,
        0x06 => Status::Busy,
        0x07 => Status::NotInitialized,
        0x08 | 0x0f => Status::InsufficientResources,
        0x09 | 0x10 => Status::InvalidState,
        _ => Status::InternalError,
    }
}

impl Card {
    /// Runs a command whose answer says only whether it worked.
    pub(crate) fn tell(&mut self, opcode: Opcode, input: &mut [u8]) -> Result<()> {
        self.ask(opcode, input, nop_out::ZERO).map(drop)
    }

    /// Like [`tell`](Self::tell), for an input that ends with a list of one entry.
    pub(crate) fn tell_with(
        &mut self,
        opcode: Opcode,
        input: &mut [u8],
        entry: [u8; 8],
    ) -> Result<()> {
        let list = List { len: 1, entry: &|_, _| u64::from_be_bytes(entry) };
        self.run(opcode, (input, list), &mut { nop_out::ZERO })
    }

    /// Runs a command, and gives `output` back with the answer in it.
    pub(crate) fn ask<const LEN: usize>(
        &mut self,
        opcode: Opcode,
        input: &mut [u8],
        mut output: [u8; LEN],
    ) -> Result<[u8; LEN]> {
        self.run(opcode, (input, List::EMPTY), &mut output).map(|()| output)
    }

    /// Writes one of the card's numbered registers.
    pub(crate) fn set_register(&mut self, id: u16, value: [u8; 16]) -> Result<()> {
        let mut header = access_register_in::ZERO;
        header.set(access_register_in::REGISTER_ID, id);
        let (mut input, output) = ([header, value], [access_register_out::ZERO, [0; 16]]);
        let output: [u8; 32] = zerocopy::transmute!(output);
        self.ask(op::ACCESS_REG, input.as_flattened_mut(), output).map(drop)
    }

    pub(super) fn run(
        &mut self,
        opcode: Opcode,
        (input, list): (&mut [u8], List<'_>),
        output: &mut [u8],
    ) -> Result<()> {
        self.run_in(self.slots()?.general, opcode, (input, list), output)
    }

    /// Finds more mailboxes if the slot's own are too few.
    pub(super) fn run_in(
        &mut self,
        slot: Slot,
        opcode: Opcode,
        (input, list): (&mut [u8], List<'_>),
        output: &mut [u8],
    ) -> Result<()> {
        let needed = chain_bytes(list.after(input));
        if needed <= slot.input.len() {
            return self.execute(slot, opcode, (input, list), output);
        }
        let chain = self.allocate(needed)?;
        let outcome =
            self.execute(Slot { input: chain.span(), ..slot }, opcode, (input, list), output);
        // SAFETY: the command has ended, or else the card has failed.
        unsafe { self.release(chain) };
        outcome
    }

    pub(super) fn slots(&self) -> Result<Slots> {
        self.ensure_heard()?;
        self.slots.ok_or(Error::new(Status::NotInitialized, "the command queue"))
    }

    fn execute(
        &mut self,
        slot: Slot,
        opcode: Opcode,
        (input, list): (&mut [u8], List<'_>),
        output: &mut [u8],
    ) -> Result<()> {
        self.ensure_heard()?;
        input.set(nop_in::OPCODE, opcode.code);
        slot.submit(&*self.bus, (input, list), output.len())?;
        let is_done = |card: &mut Self| {
            slot.is_done() || {
                card.serve_page_requests();
                false
            }
        };
        // It might still write its answer, or go on to do what it was told.
        if !self.wait(self.timeout, is_done)? {
            return Err(self.abandon(TIMED_OUT));
        }
        let name = opcode.name.trim_start_matches('_');
        if !slot.collect(output)? {
            return Err(Error::new(Status::InternalError, name));
        }
        let [status, ..] = output.number(nop_out::STATUS).to_le_bytes();
        if status != 0 {
            let syndrome = output.number(nop_out::SYNDROME);
            self.failed_command = Some(FailedCommand { name, status, syndrome });
            return Err(Error::new(status_of(status), name));
        }
        Ok(())
    }
}
