//! The command queue: its entries, their chains of mailboxes, and when each command runs.

use super::state::Card;
use crate::faults::CommandFault;
use crate::ifc::{be16, be32, be64, nop_out, put, status};
use crate::parts::command_queue::LoggedCommand;
use crate::parts::command_queue::{ENTRY_LEN, Pending};
use crate::parts::eq::Event;
use crate::violation::Rule;

const PCIE_TRANSPORT: u8 = 7;
/// The bytes of input, and of output, that the entry itself holds.
const INLINE_LEN: usize = 16;
const MAX_LEN: usize = 16 << 20;

const BLOCK_DATA: usize = 512;
const BLOCK_LEN: usize = 576;

/// Why a command was not delivered.
#[derive(Clone, Copy, Debug)]
enum Undelivered {
    Token = 0x02,
    BlockNumber = 0x03,
    OutputAlignment = 0x04,
    InputAlignment = 0x05,
    Unreachable = 0x06,
    InputLength = 0x07,
    OutputLength = 0x08,
    Type = 0x10,
}

impl Card {
    pub(super) fn ring_commands(&mut self, slots: u32) {
        let Some(queue) = self.queue.address else {
            return self.report.note(Rule::Order, "a command before the queue has an address");
        };
        if !self.is_bus_master {
            return self.report.note(Rule::Dma, "a command while bus mastering is off");
        }
        for slot in (0..u32::BITS).filter(|slot| slots >> slot & 1 != 0) {
            self.accept(slot, queue + u64::from(slot) * ENTRY_LEN as u64);
        }
        self.run_commands();
    }

    fn accept(&mut self, slot: u32, address: u64) {
        let mut entry = [0; ENTRY_LEN];
        if self.bus().read(address, &mut entry).is_none() {
            return;
        } else if self.queue.pending.contains_key(&slot) || entry[63] & 1 == 0 {
            return self
                .report
                .note(Rule::Mailbox, format!("entry {slot} is running, or not handed over"));
        }
        match self.read_command(&entry) {
            Ok((input, blocks)) => {
                let (now, fault) = (self.firmware_time(), self.faults.take_for(be16(&input, 0)));
                let (due, failure) = match fault {
                    None => (Some(now), None),
                    Some(CommandFault::Delay(span)) => (Some(now.after(span)), None),
                    Some(CommandFault::Fail(status)) => (Some(now), Some(status)),
                    Some(CommandFault::Stall) => (None, None),
                };
                let command =
                    Pending { address, entry, input, blocks, due, failure, awaits_pages: false };
                self.queue.pending.insert(slot, command);
            }
            Err(why) => {
                self.report.note(Rule::Mailbox, format!("entry {slot} is undeliverable: {why:?}"));
                entry[63] = (why as u8) << 1;
                self.bus().publish(address, &entry);
                self.raise(Event::Commands(1 << slot));
            }
        }
    }

    /// Gives its input, and the mailboxes for its output.
    fn read_command(&self, entry: &[u8]) -> Result<(Vec<u8>, Vec<u64>), Undelivered> {
        let (input_len, output_len) = (be32(entry, 4) as usize, be32(entry, 56) as usize);
        if entry[0] != PCIE_TRANSPORT {
            return Err(Undelivered::Type);
        } else if !(8..=MAX_LEN).contains(&input_len) {
            return Err(Undelivered::InputLength);
        } else if !(8..=MAX_LEN).contains(&output_len) {
            return Err(Undelivered::OutputLength);
        }
        let token = entry[60];
        let mut input = entry[16..][..INLINE_LEN].to_vec();
        for (_, block) in
            self.chain(be64(entry, 8), input_len, token, Undelivered::InputAlignment)?
        {
            input.extend(&block[..BLOCK_DATA]);
        }
        input.truncate(input_len);
        let output =
            self.chain(be64(entry, 48), output_len, token, Undelivered::OutputAlignment)?;
        Ok((input, output.into_iter().map(|(address, _)| address).collect()))
    }

    fn chain(
        &self,
        mut address: u64,
        len: usize,
        token: u8,
        unaligned: Undelivered,
    ) -> Result<Vec<(u64, Vec<u8>)>, Undelivered> {
        let numbers = 0..len.saturating_sub(INLINE_LEN).div_ceil(BLOCK_DATA);
        let follow = |number: usize| {
            // An entry has room for one more bit of an address than a mailbox has.
            if !address.is_multiple_of(if number == 0 { 512 } else { 1024 }) {
                return Err(unaligned);
            }
            let block = self.bus().read_vec(address, BLOCK_LEN).ok_or(Undelivered::Unreachable)?;
            if be32(&block, 568) as usize != number {
                return Err(Undelivered::BlockNumber);
            } else if block[573] != token {
                return Err(Undelivered::Token);
            }
            Ok((std::mem::replace(&mut address, be64(&block, 560)), block))
        };
        numbers.map(follow).collect()
    }

    pub(crate) fn resume_commands(&mut self) {
        let now = self.firmware_time();
        self.queue.pending.values_mut().for_each(|command| _ = command.due.get_or_insert(now));
        self.run_commands();
    }

    /// Runs every command that is due, and has the pages that it needs.
    pub(super) fn run_commands(&mut self) {
        while self.is_alive() {
            let (now, lacks_pages) = (self.firmware_time(), self.awaits_pages());
            for command in self.queue.pending.values_mut() {
                command.awaits_pages = lacks_pages
                    && command.failure.is_none()
                    && super::commands::creates_object(be16(&command.input, 0));
            }
            let is_ready = |_: &u32, it: &mut Pending| {
                !it.awaits_pages && it.due.is_some_and(|due| due <= now)
            };
            let Some((slot, command)) = self.queue.pending.extract_if(.., is_ready).next() else {
                break;
            };
            self.finish(slot, command);
            self.balance_pages();
        }
    }

    fn finish(&mut self, slot: u32, command: Pending) {
        let Pending { address, mut entry, input, blocks, failure, .. } = command;
        // An EQ does not hear of the command that creates it: its driver is still polling for that.
        // Linux would take a late interrupt for a second completion, and underflow a refcount.
        let listeners = self.listeners(&Event::Commands(0));
        let mut output = vec![0; be32(&entry, 56) as usize];
        let outcome = failure.map_or_else(|| self.execute(&input, &mut output), Err);
        if let Err(status) = outcome {
            output.fill(0);
            nop_out::STATUS.set(&mut output, status);
            nop_out::SYNDROME.set(&mut output, 0x5b_0000 | u32::from(be16(&input, 0)));
        }
        if let Some(forge) = &mut self.faults.replies {
            forge(be16(&input, 0), &mut output);
        }
        let (inline, rest) = output.split_at(INLINE_LEN.min(output.len()));
        for (&block, data) in blocks.iter().zip(rest.chunks(BLOCK_DATA)) {
            self.bus().write(block, data);
        }
        put(&mut entry, 32, inline);
        entry[63] = 0;
        self.bus().publish(address, &entry);
        for eq in listeners {
            self.raise_on(eq, &Event::Commands(1 << slot));
        }
        let status = outcome.err().unwrap_or(status::OK);
        self.log.push(LoggedCommand { opcode: be16(&input, 0), input, status });
    }
}
