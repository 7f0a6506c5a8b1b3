//! What an interface sends: answers, questions and reports.

use core::net::IpAddr;

use bareverbs::Instant;

use super::addresses::Hop;
use super::state::Interface;
use crate::ip::solicited_node;
use crate::protocols::frame::{Frame, Path, Station};
use crate::protocols::{arp, ndp};
use crate::{Link, MacAddr, beyond_ipv4};

impl Interface {
    /// Brings the link's multicast filter up to date, and queues the answers, questions and reports
    /// that are due. Gives the time of the next call: `now` if the link had no room for an answer.
    #[inline]
    pub fn transmit<L: Link>(&mut self, link: &mut L, now: Instant) -> Option<Instant> {
        self.neighbours.set_clock(now);
        match self.deadline(now) {
            Some(due) if due <= now => self.transmit_due(link, now),
            later => later,
        }
    }

    #[inline]
    fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.echo_len > 0 || !self.askers.is_empty() {
            Some(now)
        } else {
            Instant::earliest(self.neighbours.deadline(), self.groups.deadline())
        }
    }

    #[cold]
    fn transmit_due<L: Link>(&mut self, link: &mut L, now: Instant) -> Option<Instant> {
        self.groups.apply_filter(now, |mac, accept| link.set_multicast(mac, accept));
        let mut send =
            |frame: &[u8]| link.transmit(frame.len(), |to| to.copy_from_slice(frame)).is_ok();
        self.send_due(now, &mut send);
        self.deadline(now)
    }

    fn send_due(&mut self, now: Instant, send: &mut dyn FnMut(&[u8]) -> bool) {
        let (mac, addresses) = (self.mac, &self.addresses);
        let own = |ip| Station { mac, ip };
        // An address may have been removed since it was asked for.
        while let Some(back) = self.askers.front()
            && (!addresses.has(back.vlan, back.from.ip) || send(answer(back).bytes()))
        {
            self.askers.pop_front();
        }
        if self.echo_len > 0 && self.echo.get(..self.echo_len).is_none_or(&mut *send) {
            self.echo_len = 0;
        }
        self.groups.run(now, |report| {
            let from = addresses.reporter(Hop::new(report.vlan, report.group));
            send(report.frame(own(from)).bytes())
        });
        // With no address left to ask from, a question counts as lost.
        self.neighbours.run(|hop| {
            addresses.asker(hop).is_none_or(|from| send(question(own(from), hop).bytes()))
        });
    }
}

fn answer(back: &Path) -> Frame {
    match back.from.ip {
        IpAddr::V6(own) if beyond_ipv4::is_used() => ndp::advertisement(back, own),
        _ => arp::frame(back),
    }
}

fn question(from: Station, hop: Hop) -> Frame {
    let path = |to| Path { vlan: hop.vlan(), from, to };
    match hop.ip {
        IpAddr::V6(ip) if beyond_ipv4::is_used() => {
            ndp::solicitation(&path(Station::group(solicited_node(ip))), ip)
        }
        _ => arp::frame(&path(Station { mac: MacAddr::BROADCAST, ip: hop.ip })),
    }
}
