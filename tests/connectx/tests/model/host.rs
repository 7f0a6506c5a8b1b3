//! Just enough of a driver to give commands, right or wrong.

use bareverbs_connectx_model::ifc::*;
use bareverbs_connectx_model::{Iommu, Model, Options, Rule};
use bareverbs_hal::{Dma, Mapped, PAGE_SIZE};
use bareverbs_shim::sim::{Fabric, SimLink};
use embedded_hal::delay::DelayNs;

pub(crate) const PAGE_EVENT: u8 = 0x0b;

/// Zeroed pages that the card can reach. They are never freed.
pub(crate) struct Pages(pub(crate) Mapped);

impl Pages {
    pub(crate) fn bus(&self, offset: usize) -> u64 {
        self.0.bus().offset(offset).get()
    }

    pub(crate) fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        // SAFETY: the pages are ours, and the card runs only inside our calls.
        unsafe { self.0.memory().as_ref()[offset..][..len].to_vec() }
    }

    pub(crate) fn write(&self, offset: usize, bytes: impl AsRef<[u8]>) {
        // SAFETY: as above.
        unsafe {
            self.0.memory().as_mut()[offset..][..bytes.as_ref().len()]
                .copy_from_slice(bytes.as_ref())
        };
    }
}

pub(crate) fn word(bytes: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(*bytes[offset..].first_chunk().unwrap())
}

/// Sets fields of the struct at the start of `bytes`.
pub(crate) fn set(bytes: &mut [u8], values: &[(Field, u32)]) {
    values.iter().for_each(|&(field, value)| field.set(bytes, value));
}

/// A command's input, with `tail` after its struct.
pub(crate) fn input(
    opcode: u16,
    layout: &Layout,
    values: &[(Field, u32)],
    tail: &[u64],
) -> Vec<u8> {
    let mut bytes = vec![0; layout.len];
    nop_in::OPCODE.set(&mut bytes, opcode);
    set(&mut bytes, values);
    bytes.extend(tail.iter().flat_map(|entry| entry.to_be_bytes()));
    bytes
}

/// A command that has its entry and its mailboxes.
pub(crate) struct Prepared {
    pub(crate) slot: usize,
    pub(crate) mailboxes: Pages,
    output_len: usize,
}

pub(crate) struct Host {
    pub(crate) model: Model<SimLink>,
    pub(crate) dma: Iommu<SimLink>,
    pub(crate) queue: Pages,
}

impl Host {
    /// The most mailboxes in a chain. Those for output follow those for input.
    const BLOCKS: usize = 8;

    pub(crate) fn powered(fabric: &Fabric, options: Options) -> Self {
        let model = Model::new(fabric.link(1500), options);
        let mut dma = model.dma();
        let host = Self { queue: Pages(dma.allocate(1).unwrap()), dma, model };
        host.set_queue();
        host
    }

    pub(crate) fn set_queue(&self) {
        self.model.clone().delay_ms(10);
        let address = self.queue.bus(0).to_be_bytes();
        self.model.write_bar(0x10, &address[..4]);
        self.model.write_bar(0x14, &address[4..]);
    }

    pub(crate) fn running(fabric: &Fabric, options: Options) -> Self {
        let mut host = Self::powered(fabric, options);
        host.plain(opcode::ENABLE_HCA, &[]).unwrap();
        host.plain(opcode::SET_ISSI, &[(set_issi_in::CURRENT_ISSI, 1)]).unwrap();
        for kind in [1, 2] {
            let wanted = host.plain(opcode::QUERY_PAGES, &[(nop_in::OP_MOD, kind)]).unwrap();
            host.give(query_pages_out::NUM_PAGES.of(&wanted));
        }
        host.run(&input(opcode::INIT_HCA, &init_hca_in::LAYOUT, &[], &[])).unwrap();
        host
    }

    pub(crate) fn pages(&mut self, count: usize) -> Pages {
        let pages = Pages(self.dma.allocate(count).unwrap());
        pages.write(0, vec![0; count * PAGE_SIZE]);
        pages
    }

    pub(crate) fn give(&mut self, count: u32) -> Pages {
        let pages = self.pages(count as usize);
        let list: Vec<_> = (0..count as usize).map(|page| pages.bus(page * PAGE_SIZE)).collect();
        let fields = [(nop_in::OP_MOD, 1), (manage_pages_in::INPUT_NUM_ENTRIES, count)];
        self.run(&input(opcode::MANAGE_PAGES, &manage_pages_in::LAYOUT, &fields, &list)).unwrap();
        pages
    }

    pub(crate) fn prepare(&mut self, slot: usize, input: &[u8], output_len: usize) -> Prepared {
        let mailboxes = self.pages(Self::BLOCKS * 2 / 4);
        for block in 0..Self::BLOCKS * 2 {
            let at = block * 1024;
            mailboxes.write(at + 560, mailboxes.bus(at + 1024).to_be_bytes());
            mailboxes
                .write(at + 568, [0, 0, 0, u8::try_from(block % Self::BLOCKS).unwrap(), 0, 0x77]);
        }
        let (inline, rest) = input.split_at(input.len().min(16));
        rest.chunks(512).enumerate().for_each(|(block, data)| mailboxes.write(block * 1024, data));
        let (at, len) = (slot * 64, |len| u32::try_from(len).unwrap().to_be_bytes());
        self.queue.write(at, [7, 0, 0, 0]);
        self.queue.write(at + 4, len(input.len()));
        self.queue.write(at + 8, mailboxes.bus(0).to_be_bytes());
        self.queue.write(at + 16, inline);
        self.queue.write(at + 48, mailboxes.bus(Self::BLOCKS * 1024).to_be_bytes());
        self.queue.write(at + 56, len(output_len));
        self.queue.write(at + 60, [0x77, 0, 0, 1]);
        Prepared { slot, mailboxes, output_len }
    }

    pub(crate) fn ring(&self, command: &Prepared) {
        self.model.write_bar(0x18, &(1u32 << command.slot).to_be_bytes());
    }

    /// Starts a command with no fields, in an entry that others leave alone.
    pub(crate) fn start(&mut self, opcode: u16) -> Prepared {
        let command = self.prepare(1, &input(opcode, &nop_in::LAYOUT, &[], &[]), 16);
        self.ring(&command);
        command
    }

    /// Its output or its status, once it has ended.
    pub(crate) fn outcome(&self, command: &Prepared) -> Option<Result<Vec<u8>, u8>> {
        let entry = self.queue.read(command.slot * 64, 64);
        let mut output = entry[32..48].to_vec();
        (Self::BLOCKS..2 * Self::BLOCKS)
            .for_each(|at| output.extend(command.mailboxes.read(at * 1024, 512)));
        output.truncate(command.output_len);
        (entry[63] == 0).then(|| if output[0] == 0 { Ok(output) } else { Err(output[0]) })
    }

    pub(crate) fn run(&mut self, input: &[u8]) -> Result<Vec<u8>, u8> {
        let command = self.prepare(0, input, 528);
        self.ring(&command);
        self.outcome(&command).expect("the command has not ended")
    }

    /// Runs a command of 16 bytes.
    pub(crate) fn plain(&mut self, opcode: u16, values: &[(Field, u32)]) -> Result<Vec<u8>, u8> {
        self.run(&input(opcode, &nop_in::LAYOUT, values, &[]))
    }

    /// Runs a command, and gives the number of its new object. All have that in one place.
    pub(crate) fn create(&mut self, input: &[u8]) -> Result<u32, u8> {
        self.run(input).map(|output| alloc_pd_out::PD.of(&output))
    }

    pub(crate) fn allocate(&mut self, opcode: u16) -> Result<u32, u8> {
        self.create(&input(opcode, &nop_in::LAYOUT, &[], &[]))
    }

    /// An EQ for all events but those of commands.
    pub(crate) fn eq(&mut self, uar: u32) -> Ring {
        let pages = self.pages(1);
        let mut command = input(opcode::CREATE_EQ, &create_eq_in::LAYOUT, &[], &[pages.bus(0)]);
        let context = create_eq_in::EQ_CONTEXT_ENTRY.within_mut(&mut command);
        set(context, &[(eqc::LOG_EQ_SIZE, 6), (eqc::UAR_PAGE, uar), (eqc::INTR, 3)]);
        create_eq_in::EVENT_BITMASK.within_mut(&mut command)[..8]
            .copy_from_slice(&(!(1u64 << 0xa | 1)).to_be_bytes());
        Ring::new(self.create(&command).unwrap(), pages)
    }

    /// The kinds of violation since the last call.
    pub(crate) fn broken(&self) -> Vec<Rule> {
        self.model.take_violations().iter().map(|violation| violation.rule).collect()
    }
}

/// The first lap of a CQ or an EQ.
pub(crate) struct Ring {
    pub(crate) number: u32,
    pub(crate) pages: Pages,
    pub(crate) consumed: u32,
}

impl Ring {
    pub(crate) fn new(number: u32, pages: Pages) -> Self {
        (0..PAGE_SIZE / 64).for_each(|slot| pages.write(slot * 64 + 63, [0xf1]));
        Self { number, pages, consumed: 0 }
    }

    pub(crate) fn take(&mut self) -> Vec<Vec<u8>> {
        let entries =
            (self.consumed as usize..PAGE_SIZE / 64).map(|slot| self.pages.read(slot * 64, 64));
        let entries: Vec<_> = entries.take_while(|entry| entry[63] & 1 == 0).collect();
        self.consumed += u32::try_from(entries.len()).unwrap();
        entries
    }

    /// The types of an EQ's new events.
    pub(crate) fn events(&mut self) -> Vec<u8> {
        self.take().iter().map(|entry| entry[1]).collect()
    }
}
