//! [`Link`] over a LAN9118.
//!
//! The chip has no DMA. Frames pass through its FIFOs a word at a time, by way of one buffer.

use core::ops::RangeInclusive;

use bareverbs::StaticBytes;
use bareverbs_hal::{Link, LinkBusy, MacAddr};

use crate::Error;
use crate::machine::cortex_m7::ethernet;
use crate::machine::{self, Register};

const RX_DATA: Register = ethernet(0x00);
const TX_DATA: Register = ethernet(0x20);
const RX_STATUS: Register = ethernet(0x40);
const TX_STATUS: Register = ethernet(0x48);
const IRQ_CFG: Register = ethernet(0x54);
const INT_STS: Register = ethernet(0x58);
const INT_EN: Register = ethernet(0x5c);
const BYTE_TEST: Register = ethernet(0x64);
const TX_CFG: Register = ethernet(0x70);
const RX_FIFO_INF: Register = ethernet(0x7c);
const TX_FIFO_INF: Register = ethernet(0x80);
const MAC_CSR_CMD: Register = ethernet(0xa4);
const MAC_CSR_DATA: Register = ethernet(0xa8);

const BYTE_TEST_PATTERN: u32 = 0x8765_4321;
/// Enabled, active high and push-pull.
const IRQ_ON: u32 = 0x111;
const INT_RECEIVED: u32 = 1 << 3;
const INT_PHY: u32 = 1 << 18;
const TX_ON: u32 = 1 << 1;
const TX_FIRST_AND_LAST: u32 = 3 << 12;
const RX_FAULTY: u32 = 1 << 15;
const CSR_BUSY: u32 = 1 << 31;
const CSR_READ: u32 = 1 << 30;

// The MAC's registers, which are reached through `MAC_CSR_CMD`.
const MAC_CR: u32 = 1;
const MAC_ADDRH: u32 = 2;
const MAC_ADDRL: u32 = 3;
const MII_ACC: u32 = 6;
const MII_DATA: u32 = 7;

/// Full duplex, with every multicast frame, transmitting and receiving.
const MAC_ON: u32 = 1 << 20 | 1 << 19 | 1 << 3 | 1 << 2;
const MII_INTERNAL_PHY: u32 = 1 << 11;
const MII_WRITE: u32 = 1 << 1;
const MII_BUSY: u32 = 1;

// The PHY's registers, which are reached through `MII_ACC`.
const PHY_STATUS: u32 = 1;
const PHY_INT_SOURCE: u32 = 29;
const PHY_INT_MASK: u32 = 30;

const PHY_LINK_UP: u32 = 1 << 2;
/// The link has gone down, or has been negotiated.
const PHY_INT_LINK: u32 = 1 << 4 | 1 << 6;

const FCS_LEN: usize = 4;
/// The two words before a frame.
const TX_COMMAND_LEN: usize = 8;
/// With a VLAN tag, and in whole words.
const FRAME_LEN: usize = (18 + *Nic::MTUS.end()).next_multiple_of(4);

static FRAME: StaticBytes<FRAME_LEN> = StaticBytes::new();

/// The board's Ethernet link.
pub struct Nic {
    frame: &'static mut [u8],
    mac: MacAddr,
    mtu: usize,
    carrier: bool,
}

impl Nic {
    /// The MTUs that the link supports.
    pub const MTUS: RangeInclusive<usize> = 68..=1500;

    /// How many full frames can wait to be read.
    pub const RECEIVE_FRAMES: u32 = 6;

    pub(super) fn new(mtu: usize) -> Result<Self, Error> {
        if !Self::MTUS.contains(&mtu) {
            return Err(Error::Mtu(mtu));
        }
        let frame = FRAME.take().or(Err(Error::Taken))?;
        if BYTE_TEST.read() != BYTE_TEST_PATTERN {
            return Err(Error::Device("the LAN9118"));
        }
        // The chip has loaded its address from its EEPROM.
        let [a, b, c, d] = read_mac(MAC_ADDRL).to_le_bytes();
        let [e, f, ..] = read_mac(MAC_ADDRH).to_le_bytes();
        write_mac(MII_DATA, PHY_INT_LINK);
        access_phy(PHY_INT_MASK, MII_WRITE);
        INT_EN.write(INT_RECEIVED | INT_PHY);
        IRQ_CFG.write(IRQ_ON);
        TX_CFG.write(TX_ON);
        write_mac(MAC_CR, MAC_ON);
        Ok(Self { frame, mac: MacAddr::new([a, b, c, d, e, f]), mtu, carrier: read_carrier() })
    }
}

impl Link for Nic {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn carrier(&mut self) -> bool {
        // Asking the PHY is slow.
        if INT_STS.read() & INT_PHY != 0 {
            self.carrier = read_carrier();
        }
        self.carrier
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        // A frame that arrives from now on interrupts again.
        INT_STS.write(INT_RECEIVED);
        let waiting = statuses(RX_FIFO_INF);
        machine::stay_awake(waiting > 1);
        (waiting > 0).then(|| read(pop_frame(self.frame)))
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        let Some(frame) = self.frame.get_mut(..len) else { return Ok(()) };
        // The transmitter would stop once they had filled their FIFO.
        while statuses(TX_FIFO_INF) > 0 {
            TX_STATUS.read();
        }
        let room = (TX_FIFO_INF.read() & 0xffff) as usize;
        if room < TX_COMMAND_LEN + len.next_multiple_of(4) {
            return Err(LinkBusy);
        }
        fill(frame);
        push_frame(self.frame, len);
        Ok(())
    }
}

/// How many frames have a status in this direction's FIFO.
fn statuses(information: Register) -> u32 {
    information.read() >> 16 & 0xff
}

/// Takes the oldest frame out of the chip. One that is damaged or too long comes out empty.
fn pop_frame(buffer: &mut [u8]) -> &[u8] {
    let status = RX_STATUS.read();
    let len = (status >> 16 & 0x3fff) as usize;
    let (words, _) = buffer.as_chunks_mut::<4>();
    for index in 0..len.div_ceil(4) {
        let word = RX_DATA.read();
        if let Some(place) = words.get_mut(index) {
            *place = word.to_le_bytes();
        }
    }
    let frame = buffer.get(..len.saturating_sub(FCS_LEN));
    frame.filter(|_| status & RX_FAULTY == 0).unwrap_or_default()
}

/// Gives the chip the first `len` bytes of `buffer`. It pads a short frame itself.
fn push_frame(buffer: &[u8], len: usize) {
    let (words, _) = buffer.as_chunks::<4>();
    let len_field = u32::try_from(len).unwrap_or_default();
    TX_DATA.write(TX_FIRST_AND_LAST | len_field);
    TX_DATA.write(len_field);
    words.iter().take(len.div_ceil(4)).for_each(|&word| TX_DATA.write(u32::from_le_bytes(word)));
}

/// This also ends the PHY's interrupt.
fn read_carrier() -> bool {
    access_phy(PHY_INT_SOURCE, 0);
    // The first reading tells of any outage since the last, and the second of the present.
    access_phy(PHY_STATUS, 0);
    access_phy(PHY_STATUS, 0);
    read_mac(MII_DATA) & PHY_LINK_UP != 0
}

/// Moves a value between `MII_DATA` and the PHY's `register`.
fn access_phy(register: u32, direction: u32) {
    write_mac(MII_ACC, MII_INTERNAL_PHY | register << 6 | direction | MII_BUSY);
    while read_mac(MII_ACC) & MII_BUSY != 0 {}
}

fn read_mac(register: u32) -> u32 {
    access_mac(CSR_READ | register);
    MAC_CSR_DATA.read()
}

fn write_mac(register: u32, value: u32) {
    MAC_CSR_DATA.write(value);
    access_mac(register);
}

fn access_mac(command: u32) {
    MAC_CSR_CMD.write(CSR_BUSY | command);
    while MAC_CSR_CMD.read() & CSR_BUSY != 0 {}
}
