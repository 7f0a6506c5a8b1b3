//! What a board supplies: a MAC for the software adapter, and registers and memory for a card.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareverbs::{Arena, Capacity, Device, Instant, Port, Provider, Result, StaticBytes};
use bareverbs_connectx_model::{Iommu, Model, Options};
use bareverbs_examples::{kv, pingpong};
use bareverbs_hal::{
    Direction, Dma, Hca, HostAddress, Link, LinkBusy, MacAddr, Mapped, SharedMac, SharedMacConfig,
    StackLink, embassy_net_driver_0_2, smoltcp_0_14,
};
use bareverbs_shim::sim::{Fabric, SimLink};
use embedded_hal::delay::DelayNs;

type Frames = Arc<Mutex<VecDeque<Vec<u8>>>>;

struct Mac {
    address: MacAddr,
    incoming: Frames,
    outgoing: Frames,
}

impl Link for Mac {
    fn mac(&self) -> MacAddr {
        self.address
    }

    fn mtu(&self) -> usize {
        1500
    }

    fn carrier(&mut self) -> bool {
        true
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.incoming.lock().unwrap().pop_front().map(|frame| read(&frame))
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        let mut frame = vec![0; len];
        fill(&mut frame);
        self.outgoing.lock().map_err(|_| LinkBusy)?.push_back(frame);
        Ok(())
    }
}

/// A card in a slot, which is a model.
#[derive(Clone)]
pub struct Slot(Model<SimLink>);

// SAFETY: it passes everything on.
unsafe impl Hca for Slot {
    fn byte_len(&self) -> usize {
        self.0.byte_len()
    }

    fn read(&self, offset: usize) -> [u8; 4] {
        self.0.read(offset)
    }

    unsafe fn write(&self, offset: usize, value: [u8; 4]) {
        unsafe { self.0.write(offset, value) }
    }

    unsafe fn ring(&self, offset: usize, value: [u8; 8]) {
        unsafe { self.0.ring(offset, value) }
    }
}

impl DelayNs for Slot {
    fn delay_ns(&mut self, nanoseconds: u32) {
        self.0.delay_ns(nanoseconds);
    }
}

struct Pages(Iommu<SimLink>);

// SAFETY: it passes everything on, to an IOMMU that keeps memory contiguous.
unsafe impl Dma for Pages {
    fn allocate(&mut self, pages: usize) -> Result<Mapped> {
        self.0.allocate(pages)
    }

    unsafe fn free(&mut self, pages: Mapped) {
        unsafe { self.0.free(pages) }
    }

    unsafe fn map(&mut self, memory: NonNull<[u8]>, direction: Direction) -> Result<Mapped> {
        unsafe { self.0.map(memory, direction) }
    }

    unsafe fn unmap(&mut self, mapped: Mapped) {
        unsafe { self.0.unmap(mapped) }
    }
}

struct Silence;

impl pingpong::Stream for Silence {
    fn read(&mut self, _: &mut [u8]) -> Result<usize> {
        Ok(0)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        Ok(bytes.len())
    }
}

fn from_smoltcp(driver: impl smoltcp::phy::Device, mac: MacAddr) -> Result<impl Link> {
    smoltcp_0_14::DeviceLink::new(driver, mac)
}

fn from_embassy(driver: impl embassy_net_driver::Driver) -> Result<impl Link> {
    embassy_net_driver_0_2::DriverLink::new(driver)
}

fn for_smoltcp(stack: StackLink<'_, Mac>) -> impl smoltcp::phy::Device {
    stack
}

#[test]
fn two_boards_with_no_heap_trade_a_value() -> Result<()> {
    const CONFIG: bareverbs_roce::Config =
        bareverbs_roce::Config::new(kv::Server::capacity(4)).with_window(8).with_neighbours(2);
    const SHARING: SharedMacConfig = SharedMacConfig::new();
    static ARENAS: [StaticBytes<{ CONFIG.arena_bytes() + SHARING.arena_bytes() }>; 2] =
        [const { StaticBytes::new() }; 2];

    let wires = [Frames::default(), Frames::default()];
    let open = |index: usize| {
        let (incoming, outgoing) = (wires[index].clone(), wires[1 - index].clone());
        let mac =
            Mac { address: MacAddr::new([2, 0, 0, 0, 0, 1 + index as u8]), incoming, outgoing };
        let arena = Arena::new(ARENAS[index].take()?)?;
        let address: HostAddress = ["192.0.2.1/24", "192.0.2.2/24"][index].parse()?;
        let link = SharedMac::new(mac, &SHARING, arena)?;
        bareverbs_roce::open(link, address, [index as u8; 16], &CONFIG, arena)
    };
    let (mut a, mut b) = (open(0)?, open(1)?);
    let any: &mut Device<dyn Provider> = &mut b;
    let address = (Ipv4Addr::new(192, 0, 2, 1), 7000).into();
    let (mut server, mut client) =
        (kv::Server::listen(&mut a, address, 4)?, kv::Client::connect(any, address)?);
    for millisecond in 0..1000 {
        let now = Instant::ZERO.after(Duration::from_millis(millisecond));
        let _: Option<Instant> = Instant::earliest(a.poll(now), any.poll(now));
        while server.step(&mut a)?.is_some() {}
        match client.step(any)? {
            Some(kv::Answer::Connected) => client.put(any, b"key", b"value")?,
            Some(kv::Answer::Stored) => client.get(any, b"key")?,
            _ => {}
        }
    }
    assert_eq!(client.value(), Some(&b"value"[..]));
    assert_eq!(a.view().counters().dropped.bad_icrc, 0);
    Ok(())
}

#[test]
fn the_driver_starts_and_stops_a_card() -> Result<()> {
    let model = Model::new(Fabric::new(1).link(1500), Options::default());
    let (slot, pages) = (Slot(model.clone()), Pages(model.dma()));
    let config = bareverbs_mlx5::Config::new(Capacity::new()).with_addresses(2);
    let address = Ipv4Addr::new(192, 0, 2, 2);
    let mut device =
        bareverbs_mlx5::open(slot.clone(), pages, slot, address, [1; 16], &config, Arena::heap())?;
    device.view().add_address(Port::FIRST, Ipv4Addr::new(192, 0, 2, 3))?;
    let pd = device.create_pd()?;
    assert_eq!(device.allocate(pd, 64)?.len(), 64);
    assert_eq!(device.view().failure(), None);
    drop(device);
    assert_eq!((model.violations().len(), model.dma().usage().pages), (0, 0));
    Ok(())
}
