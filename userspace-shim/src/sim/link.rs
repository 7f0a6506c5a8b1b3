//! A station's cable to the switch.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use bareverbs_hal::wire::Ethernet;
use bareverbs_hal::{Link, LinkBusy, MacAddr};

use super::Bottleneck;
use super::bottleneck::SlowPort;
use super::switch::SharedSwitch;

/// 198.18.0.0/15 is set aside for tests.
const NETWORK: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();

/// A [`Link`] to a [`Fabric`](super::Fabric). A node's is at `node.view().link()`.
pub struct SimLink {
    switch: SharedSwitch,
    station: usize,
    ip: Ipv4Addr,
    mtu: usize,
    frame: Vec<u8>,
    /// The carrier as it was last read.
    seen_carrier: bool,
    /// Its node's last poll did not look at it, as that of a stopped or removed device does not.
    pub(super) is_neglected: bool,
}

impl SimLink {
    pub(super) fn attach(switch: &SharedSwitch, mtu: usize) -> Self {
        let mut locked = switch.lock();
        let station = locked.stations.len();
        let ip = Ipv4Addr::from_bits(NETWORK.wrapping_add(u32::try_from(station + 1).unwrap_or(0)));
        let link = Self {
            switch: switch.clone(),
            station,
            ip,
            mtu,
            frame: Vec::new(),
            seen_carrier: true,
            is_neglected: false,
        };
        locked.attach(link.mac(), mtu.saturating_add(size_of::<Ethernet>()));
        link
    }

    /// The address that the fabric keeps for this station: 198.18.0.1 for its first, and so on.
    pub fn ip(&self) -> IpAddr {
        self.ip.into()
    }

    /// Plugs the cable in, or pulls it out.
    pub fn set_carrier(&mut self, up: bool) {
        self.switch.lock().stations[self.station].plugged = up;
    }

    /// Slows this station's port of the switch. With `None` it is as fast as any again, and the
    /// frames that it held still come at their times.
    pub fn set_bottleneck(&self, bottleneck: Option<Bottleneck>) {
        self.switch.lock().stations[self.station].port = bottleneck.map(SlowPort::new);
    }

    /// Whether a frame or a change of carrier waits for a node that will read it.
    pub(super) fn has_news(&self) -> bool {
        let station = &self.switch.lock().stations[self.station];
        !self.is_neglected && (!station.inbox.is_empty() || station.carrier() != self.seen_carrier)
    }
}

impl Link for SimLink {
    fn mac(&self) -> MacAddr {
        let [a, b, c, d] = self.ip.octets();
        MacAddr::new([2, 0, a, b, c, d])
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn carrier(&mut self) -> bool {
        self.seen_carrier = self.switch.lock().stations[self.station].carrier();
        self.seen_carrier
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.is_neglected = false;
        let frame = self.switch.lock().stations[self.station].inbox.pop_front()?;
        Some(read(&frame))
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        if self.switch.lock().refuses(self.station) {
            return Err(LinkBusy);
        }
        // Junk, as in a real ring, shows up any byte that is left unwritten.
        self.frame.clear();
        self.frame.resize(len, 0xa5);
        fill(&mut self.frame);
        self.switch.lock().send(self.station, &self.frame);
        Ok(())
    }
}

impl fmt::Debug for SimLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("SimLink")
            .field("ip", &self.ip)
            .field("mtu", &self.mtu)
            .finish_non_exhaustive()
    }
}
