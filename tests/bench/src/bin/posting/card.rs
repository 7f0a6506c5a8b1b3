//! The ConnectX driver on its model, with doorbells that cost what a board's do.

use std::ptr::NonNull;

use anyhow::{Result, ensure};
use bareverbs::provider::Object;
use bareverbs::{Arena, Capacity};
use bareverbs_connectx_model::{BAR_LEN, Model, Options};
use bareverbs_hal::{Hca, MmioHca};
use bareverbs_mlx5::Config;
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::writes;

const LINK_MTU: usize = 1500;

/// The model works inside a doorbell's write, where it would be counted. So doorbells go to plain
/// memory, and wait there to be [delivered](Self::deliver).
#[derive(Clone)]
struct Registers {
    model: Model<SimLink>,
    doorbells: MmioHca,
}

impl Registers {
    fn new(model: Model<SimLink>) -> Self {
        let words = NonNull::from(vec![0u64; BAR_LEN / 8].leak());
        // SAFETY: the memory is aligned, is never freed, and has no other use.
        let doorbells =
            unsafe { MmioHca::new(NonNull::slice_from_raw_parts(words.cast(), BAR_LEN)) };
        Self { model, doorbells }
    }

    /// Gives the model what was last written to the doorbell at `offset`.
    fn deliver(&self, offset: usize) {
        let halves = [offset, offset + 4].map(|at| self.doorbells.read(at));
        self.model.write_bar(offset, halves.as_flattened());
    }
}

// SAFETY: all accesses reach the one model. A doorbell is late, but nothing is done to its queue
// meanwhile.
unsafe impl Hca for Registers {
    fn byte_len(&self) -> usize {
        BAR_LEN
    }

    fn read(&self, offset: usize) -> [u8; 4] {
        self.model.read(offset)
    }

    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.model.write(offset, value) }
    }

    #[inline]
    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.doorbells.ring(offset, value) }
    }
}

pub(crate) fn run(list: u32, rounds: u32) -> Result<()> {
    let link = Fabric::new(0).link(LINK_MTU);
    let (ip, config) = (link.ip(), Config::new(Capacity::host()));
    let model = Model::new(link, Options::default());
    let registers = Registers::new(model.clone());
    let (hca, dma, delay) = (registers.clone(), model.dma(), model.clone());
    let mut device = bareverbs_mlx5::open(hca, dma, delay, ip, [0; 16], &config, Arena::heap())?;
    let [_, doorbell, ..] = device.provider_data(Object::Device)?;
    let doorbell = usize::try_from(doorbell)?;
    writes::run(&mut device, ip.into(), list, rounds, |_, _| {
        registers.deliver(doorbell);
        Ok(())
    })?;
    let violations = model.violations();
    ensure!(violations.is_empty(), "the driver broke the model's rules: {violations:?}");
    Ok(())
}
