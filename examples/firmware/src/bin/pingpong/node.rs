//! The software adapter and smoltcp on one NIC, with the same addresses.

use core::time::Duration;

use bareverbs::{Arena, Device, Instant, Port, Result, StaticBytes};
use bareverbs_examples::pingpong;
use bareverbs_firmware::{Board, Nic, sleep_until};
use bareverbs_hal::{HostAddress, Link, SharedMac, SharedMacConfig, VlanId};
use bareverbs_roce::{Adapter, Config};
use defmt::{info, unwrap};

use crate::tcp::Tcp;

/// As many as smoltcp has room for by default.
pub(crate) const MAX_ADDRESSES: usize = 2;
const MAX_MESSAGE: u32 = 65_536;
const MTU: usize = 1500;

pub(crate) const CONFIG: Config =
    Config::new(pingpong::capacity(MAX_MESSAGE).with_attachments(1)).with_addresses(MAX_ADDRESSES);
const SHARING: SharedMacConfig = SharedMacConfig::new();
static ARENA: StaticBytes<{ CONFIG.arena_bytes() + SHARING.arena_bytes() }> = StaticBytes::new();

pub(crate) struct Node {
    pub(crate) device: Device<Adapter<SharedMac<Nic>>>,
    pub(crate) tcp: Tcp,
}

impl Node {
    pub(crate) fn start(addresses: &[HostAddress], vlan: Option<VlanId>) -> Result<Self> {
        let (board, arena) = (unwrap!(Board::take(MTU)), Arena::new(ARENA.take()?)?);
        // smoltcp knows nothing of VLANs, so the shared MAC adds and removes its tags.
        let sharing = vlan.map_or(SHARING, |vlan| SHARING.with_vlan(vlan));
        let tagged = |address: HostAddress| vlan.map_or(address, |vlan| address.with_vlan(vlan));

        let link = SharedMac::new(board.nic, &sharing, arena)?;
        let link_local = tagged(HostAddress::link_local(link.mac()));
        let mut device = bareverbs_roce::open(link, link_local, board.seed, &CONFIG, arena)?;
        for &address in addresses {
            device.view().add_address(Port::FIRST, tagged(address))?;
        }
        // TCP's sequence numbers are public, so they must not give the adapter's seed away.
        let seed =
            u64::from(device.random_psn().get()) << 24 | u64::from(device.random_psn().get());
        let tcp = Tcp::new(&mut device.view().link().stack(), addresses, seed, now())?;
        Ok(Self { device, tcp })
    }

    /// The adapter goes first, since only its poll reads from the NIC.
    pub(crate) fn poll(&mut self) {
        self.device.poll(now());
        self.tcp.poll(&mut self.device.view().link().stack(), now());
        while let Some(event) = self.device.next_event() {
            info!("event: {}", event.kind());
            self.device.ack_event(event);
        }
    }

    /// Sleeps until the NIC has news, either side has work, or `limit` has come.
    pub(crate) fn sleep(&mut self, limit: Option<Instant>) {
        let work = Instant::earliest(self.tcp.deadline(now()), self.device.prepare_sleep());
        sleep_until(Instant::earliest(work, limit).map(Instant::as_nanos));
    }

    /// Goes on serving the network for a while.
    pub(crate) fn linger(&mut self, span: Duration) {
        let end = now().after(span);
        while now() < end {
            self.poll();
            self.sleep(Some(end));
        }
    }
}

fn now() -> Instant {
    Instant::from_nanos(bareverbs_firmware::now())
}
