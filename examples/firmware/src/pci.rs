//! Finds a ConnectX on the aarch64 machine's PCI bus, and does for it what a BIOS would.

use core::ops::{Range, RangeInclusive};
use core::ptr::{self, NonNull};

use bareverbs::StaticBytes;
use bareverbs_hal::{DirectDma, Hca, MmioHca};
use embedded_hal::delay::DelayNs;
use virtio_drivers::transport::pci::bus::{
    Cam, Command, ConfigurationAccess, DeviceFunction, MmioCam, PciRoot,
};

use crate::machine::aarch64::{ECAM, enable_message_interrupt};
use crate::virt::board;
use crate::{Error, now};

const MELLANOX: u16 = 0x15b3;
/// ConnectX-5 and later.
const DEVICES: RangeInclusive<u16> = 0x1017..=0x10ff;

/// The addresses that the machine passes to the bus.
const WINDOW: Range<u64> = 0x1000_0000..0x3eff_0000;

const MSIX: u8 = 0x11;
const MSIX_ENABLE: u32 = 1 << 31;
const MSIX_MASK_ALL: u32 = 1 << 30;

/// For the card's firmware and its rings.
static PAGES: StaticBytes<{ 64 << 20 }> = StaticBytes::new();

/// What the ConnectX driver needs from the board.
pub struct CardBoard {
    /// The card's registers. Its MSI-X vector 0 ends [`sleep_until`](crate::sleep_until).
    pub hca: MmioHca,
    /// Memory that the card can reach.
    pub dma: DirectDma,
    /// Random bytes from the host, new on every boot.
    pub seed: [u8; 16],
}

impl CardBoard {
    /// Sets up the first ConnectX on bus 0.
    ///
    /// # Errors
    ///
    /// If the board's devices have an owner, one is absent, or the card's BAR or MSI-X is unfit.
    pub fn take() -> Result<Self, Error> {
        let pages = PAGES.take().or(Err(Error::Taken))?;
        let seed = board::take_seed()?;
        // SAFETY: the machine has its configuration space there, and `PAGES` admits one caller.
        let mut config = unsafe { MmioCam::new(ptr::with_exposed_provenance_mut(ECAM), Cam::Ecam) };
        // SAFETY: the clone only reads, and is gone before anything writes.
        let (card, msix) = find(&PciRoot::new(unsafe { config.unsafe_clone() }))?;

        let (control, table) = (config.read_word(card, msix), config.read_word(card, msix + 4));
        // No vector can fire yet: each is masked from reset.
        config.write_word(card, msix, control & !MSIX_MASK_ALL | MSIX_ENABLE);
        let hca = start(&mut PciRoot::new(config), card)?;
        route_interrupt(&hca, table)?;
        // SAFETY: there is no IOMMU, the page table maps RAM to itself, and the bus is coherent.
        Ok(Self { hca, dma: unsafe { DirectDma::new(pages, 0) }, seed })
    }
}

/// The card, and the offset of its MSI-X capability.
fn find(root: &PciRoot<MmioCam<'_>>) -> Result<(DeviceFunction, u8), Error> {
    let mut functions = root.enumerate_bus(0);
    let found =
        functions.find(|(_, it)| it.vendor_id == MELLANOX && DEVICES.contains(&it.device_id));
    let (card, info) = found.ok_or(Error::Card("there is none on PCI bus 0"))?;
    defmt::info!(
        "found {=u16:04x}:{=u16:04x} in PCI slot {}",
        MELLANOX,
        info.device_id,
        card.device
    );
    let msix = root.capabilities(card).find(|capability| capability.id == MSIX);
    Ok((card, msix.ok_or(Error::Card("it has no MSI-X"))?.offset))
}

/// Places the first BAR, and lets the card answer there and reach memory.
fn start(root: &mut PciRoot<MmioCam<'_>>, card: DeviceFunction) -> Result<MmioHca, Error> {
    const UNFIT: Error = Error::Card("its first BAR is not 64-bit memory that fits the PCI window");
    let bar = root.bar_info(card, 0).ok().flatten().filter(|bar| bar.takes_two_entries());
    let (_, len) = bar.and_then(|bar| bar.memory_address_size()).ok_or(UNFIT)?;
    let fits = |start: &u64| WINDOW.end.saturating_sub(*start) >= len;
    let start = WINDOW.start.checked_next_multiple_of(len).filter(fits).ok_or(UNFIT)?;
    root.set_bar_64(card, 0, start);
    root.set_command(
        card,
        Command::MEMORY_SPACE | Command::BUS_MASTER | Command::INTERRUPT_DISABLE,
    );

    let (start, len) = usize::try_from(start).ok().zip(usize::try_from(len).ok()).ok_or(UNFIT)?;
    let start = NonNull::new(ptr::with_exposed_provenance_mut(start)).ok_or(UNFIT)?;
    // SAFETY: the BAR is there now, the page table has the window as device memory, and this is the
    // card's only driver.
    Ok(unsafe { MmioHca::new(NonNull::slice_from_raw_parts(start, len)) })
}

/// Fills in and unmasks vector 0. `table` has the table's offset, and in its low bits the BAR.
fn route_interrupt(hca: &MmioHca, table: u32) -> Result<(), Error> {
    if table & 7 != 0 {
        return Err(Error::Card("its MSI-X table is not in the first BAR"));
    }
    let (address, data) = enable_message_interrupt();
    let entry = [(address & 0xffff_ffff) as u32, (address >> 32) as u32, data, 0];
    for (offset, word) in (table as usize..).step_by(4).zip(entry) {
        // SAFETY: the entry makes the card write to the interrupt controller, and to no memory.
        unsafe { hca.write(offset, word.to_le_bytes()) };
    }
    Ok(())
}

/// Passes time by spinning, which leaves an interrupt pending for the next sleep.
pub struct Delay;

impl DelayNs for Delay {
    fn delay_ns(&mut self, nanos: u32) {
        let end = now() + u64::from(nanos);
        while now() < end {
            core::hint::spin_loop();
        }
    }
}
