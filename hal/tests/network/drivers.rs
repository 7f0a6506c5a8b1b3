//! Drivers that were written for smoltcp and embassy-net, as links.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use bareverbs::Status;
use bareverbs_hal::embassy_net_driver_0_2::DriverLink;
use bareverbs_hal::smoltcp_0_14::DeviceLink;
use bareverbs_hal::{Link, LinkBusy};
use embassy_net_driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use smoltcp::phy::{FaultInjector, Loopback, Medium};
use smoltcp::time::{Duration, Instant};

use crate::frames::OWN;

fn send(link: &mut impl Link, len: usize) -> Result<(), LinkBusy> {
    link.transmit(len, |to| to.fill(7))
}

fn receive(link: &mut impl Link) -> Option<Vec<u8>> {
    link.receive(<[u8]>::to_vec)
}

#[test]
fn a_smoltcp_device_carries_frames_up_to_its_limit() {
    let mut link = DeviceLink::new(Loopback::new(Medium::Ethernet), OWN).unwrap();
    assert_eq!((link.mac(), link.mtu(), link.carrier()), (OWN, 65_535 - 14, true));
    assert_eq!([send(&mut link, 65_536), send(&mut link, 65_535)], [Ok(()); 2]);
    assert_eq!([receive(&mut link), receive(&mut link)], [Some(vec![7; 65_535]), None]);
    link.set_carrier(false);
    assert_eq!((link.too_long(), link.carrier()), (1, false));
}

#[test]
fn a_smoltcp_device_is_told_the_time_and_can_be_busy() {
    let mut shaped = FaultInjector::new(Loopback::new(Medium::Ethernet), 1);
    shaped.set_max_tx_rate(1);
    shaped.set_bucket_interval(Duration::from_millis(10));
    let mut link = DeviceLink::new(shaped, OWN).unwrap();
    for millis in [20, 40] {
        link.set_time(Instant::from_millis(millis));
        assert_eq!([send(&mut link, 60), send(&mut link, 60)], [Ok(()); 2]);
        // The shaper drops what is over its rate.
        assert_eq!([receive(&mut link), receive(&mut link)], [Some(vec![7; 60]), None]);
    }

    let mut shared = crate::shared::share(bareverbs_hal::SharedMacConfig::new());
    shared.inner_mut().room = 0;
    let mut link = DeviceLink::new(shared.stack(), OWN).unwrap();
    assert_eq!([send(&mut link, 60), send(&mut link, 60)], [Ok(()), Err(LinkBusy)]);
}

/// A driver that receives what it sends, and has room for one frame.
struct Echo {
    address: HardwareAddress,
    state: LinkState,
    frame: Option<Vec<u8>>,
    waiting: Vec<Waker>,
}

impl Echo {
    fn new(address: HardwareAddress) -> Self {
        Self { address, state: LinkState::Down, frame: None, waiting: vec![] }
    }
}

struct Received(Vec<u8>);
struct Room<'a>(&'a mut Option<Vec<u8>>);

impl RxToken for Received {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, read: F) -> R {
        read(&mut self.0)
    }
}

impl TxToken for Room<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        fill(self.0.insert(vec![0; len]))
    }
}

impl Driver for Echo {
    type RxToken<'a> = Received;
    type TxToken<'a> = Room<'a>;

    fn receive(&mut self, cx: &mut Context<'_>) -> Option<(Received, Room<'_>)> {
        self.waiting.extend(self.frame.is_none().then(|| cx.waker().clone()));
        Some((Received(self.frame.take()?), Room(&mut self.frame)))
    }

    fn transmit(&mut self, cx: &mut Context<'_>) -> Option<Room<'_>> {
        self.waiting.extend(self.frame.is_some().then(|| cx.waker().clone()));
        self.frame.is_none().then_some(Room(&mut self.frame))
    }

    fn link_state(&mut self, cx: &mut Context<'_>) -> LinkState {
        self.waiting.push(cx.waker().clone());
        self.state
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        self.address
    }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn an_embassy_driver_carries_frames_and_gets_the_tasks_waker() {
    let mut link = DriverLink::new(Echo::new(HardwareAddress::Ethernet(OWN.octets()))).unwrap();
    assert_eq!((link.mac(), link.mtu(), link.carrier()), (OWN, 1500, false));
    let wakes = Arc::new(Wakes::default());
    link.set_waker(&wakes.clone().into());
    link.inner_mut().state = LinkState::Up;
    assert!(link.carrier());
    assert_eq!([1515, 1514, 60].map(|len| send(&mut link, len)), [Ok(()), Ok(()), Err(LinkBusy)]);
    assert_eq!([receive(&mut link), receive(&mut link)], [Some(vec![7; 1514]), None]);
    link.inner().waiting.iter().for_each(Waker::wake_by_ref);
    assert_eq!((wakes.0.load(Ordering::Relaxed), link.too_long()), (3, 1));
}

#[test]
fn only_ethernet_will_do() {
    let smoltcp = DeviceLink::new(Loopback::new(Medium::Ip), OWN).err();
    let embassy = DriverLink::new(Echo::new(HardwareAddress::Ip)).err();
    assert_eq!([smoltcp, embassy].map(|error| error.unwrap().status()), [Status::NotSupported; 2]);
}
