//! The link itself: opening, bursts, and sleeping.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fmt, fs, process};

use bareverbs::provider::Tenancy;
use bareverbs_hal::{Icrc, Link, LinkBusy, MacAddr};
use rustix::event::{Timespec, epoll};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::time::{ClockId, clock_gettime};

use super::claims::{Claims, PortKey, Topic};
use super::directory::{Directory, PARENT, Seat, check_fabric};
use super::inbound::Inbound;
use super::line;
use super::outbound::Outbound;
use super::ring::Draft;
use super::routing::Router;
use crate::link::LinkCounters;
use crate::link::ethernet::{frame_lens, mac_for};
use crate::link::refusal::{cannot, station};

/// Enough for an RDMA MTU of 4096.
const MTU: usize = 4200;
const MAX_FRAME: usize = *frame_lens(MTU).end();
/// A process that never sleeps looks for others that have come or gone after this many polls, and at each
/// tick of the kernel's clock. A finer clock would cost as much as the rest of an empty poll.
const LOOK_EVERY: u16 = 1024;

/// A [`Link`] that needs no privilege, no daemon and no network: frames go through shared memory.
///
/// All adapters of one user that have the same fabric and the same address behave as one card that
/// several processes have open. A fabric has room for 256 adapters, of up to 32,768 QPs each.
///
/// Peers signal its descriptor only after [`prepare_sleep`](Link::prepare_sleep), so those that keep
/// polling make no system call for a message.
pub struct ShmLink {
    pub(super) mac: MacAddr,
    pub(super) claims: Claims,
    pub(super) ports: HashSet<PortKey>,
    pub(super) inbound: Inbound,
    outbound: Outbound,
    router: Router,
    directory: Directory,
    fabric: String,
    /// An epoll set of all sockets.
    set: OwnedFd,
    /// The polls until the sockets are next looked at, and the tick of the last look.
    next_look: u16,
    last_look: Timespec,
    /// Where the last frame went. Only the filled frame says which ring it is for, so it is filled in
    /// that one, and copied if it is for another.
    likely: Seat,
    /// A frame that had to be copied, and the seats that have yet to get it.
    frame: Box<[u8]>,
    frame_len: usize,
    owed: Vec<Seat>,
    counters: LinkCounters,
    /// A child that drops its copy must leave the seat to its parent.
    opener: u32,
}

impl ShmLink {
    /// The fabric of a [`LinkSpec`](crate::link::LinkSpec) that names none.
    pub const DEFAULT_FABRIC: &str = "default";

    /// Joins a fabric, for an adapter that will have `address`. That need not be the machine's.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for an address that no single host can have, or a name that is not 1 to 64
    /// letters, digits, dots, hyphens and underscores. `PermissionDenied` if the user's directory in
    /// `/dev/shm` is not the user's alone, and `ResourceBusy` if the fabric is full.
    pub fn open(fabric: &str, address: IpAddr) -> io::Result<Self> {
        check_fabric(fabric)?;
        let (mac, directory) = (mac_for(station(address)?), Directory::open(PARENT.as_ref())?);
        // At random, so that what is still sent to a process that has gone seldom reaches another.
        let mut first = [0];
        rustix::io::retry_on_intr(|| getrandom(&mut first, GetRandomFlags::empty()))?;
        let claims = Claims::new(&directory, fabric, first[0])?.ok_or_else(|| {
            let message = format!("the fabric {fabric} has 256 adapters already: close some");
            io::Error::new(ErrorKind::ResourceBusy, message)
        })?;

        // Processes that did not close their links have left their sockets.
        let path = directory.socket(fabric, claims.seat);
        _ = fs::remove_file(&path);
        for (fabric, seat) in directory.sockets() {
            claims.while_vacant(&fabric, seat, || {
                _ = fs::remove_file(directory.socket(&fabric, seat))
            });
        }
        let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let listener = line::listen(&path, set.as_fd())
            .map_err(|errno| cannot(format_args!("listen at {path:?}"), errno))?;
        claims.take(Topic::Members(mac), claims.seat.0);
        Ok(Self {
            mac,
            ports: HashSet::new(),
            inbound: Inbound::new(listener),
            outbound: Outbound::new(claims.seat),
            router: Router::new(mac),
            likely: claims.seat,
            claims,
            directory,
            fabric: fabric.into(),
            set,
            next_look: 0,
            last_look: Timespec::default(),
            frame: vec![0; MAX_FRAME].into(),
            frame_len: 0,
            owed: Vec::new(),
            counters: LinkCounters::default(),
            opener: process::id(),
        })
    }

    /// What it has sent, received and dropped. A frame for several processes is sent once for each.
    pub fn counters(&self) -> LinkCounters {
        self.counters
    }

    #[inline(never)]
    fn look_at_sockets(&mut self) {
        let (set, mut events) = (self.set.as_fd(), [MaybeUninit::uninit(); 64]);
        if let Ok((events, _)) = epoll::wait(set, &mut events, Some(&Timespec::default())) {
            for ready in events.iter().map(|event| { event.data }.u64()) {
                self.inbound.on_ready(ready, set);
                self.outbound.on_ready(ready, set);
            }
        }
        self.inbound.admit(set, &mut self.counters);
    }

    /// Gives the last frame to the seats that have room, and says whether all have it.
    #[inline]
    fn deliver(&mut self) -> bool {
        self.owed.is_empty() || self.deliver_copies()
    }

    #[inline(never)]
    fn deliver_copies(&mut self) -> bool {
        let Self { owed, outbound, directory, fabric, set, counters, .. } = self;
        let (frame, own) = (&self.frame[..self.frame_len], self.claims.seat);
        owed.retain(|&seat| {
            let path = || {
                // A call to ourselves is then answered in the very next poll.
                if seat == own {
                    self.next_look = 0;
                }
                directory.socket(fabric, seat)
            };
            !outbound.push((seat, path), frame, set.as_fd(), counters)
        });
        owed.is_empty()
    }
}

impl Link for ShmLink {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        MTU
    }

    #[inline]
    fn carrier(&mut self) -> bool {
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        if self.next_look == 0 || tick != self.last_look {
            (self.next_look, self.last_look) = (LOOK_EVERY, tick);
            self.look_at_sockets();
        }
        self.next_look -= 1;
        true
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let frame = self.inbound.pop(self.set.as_fd(), &mut self.counters)?;
        self.counters.received += 1;
        Some(read(frame))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        if len < *frame_lens(MTU).start() {
            self.counters.dropped.too_short += 1;
        } else if len > MAX_FRAME {
            self.counters.dropped.too_long += 1;
        } else if !self.deliver() {
            self.counters.busy += 1;
            return Err(LinkBusy);
        } else {
            let (mut draft, copy) = (self.outbound.draft(self.likely, len), &mut self.frame[..len]);
            let frame = draft.as_mut().map_or(&mut *copy, Draft::frame);
            fill(frame);
            let is_missed = self.router.route(&self.claims, frame, &mut self.owed);
            match draft {
                Some(draft) if self.owed == [self.likely] => {
                    draft.send();
                    self.owed.clear();
                    self.outbound.note_sent(self.likely, &mut self.counters);
                    return Ok(());
                }
                Some(mut draft) => copy.copy_from_slice(draft.frame()),
                None => {}
            }
            (self.frame_len, self.likely) = (len, *self.owed.first().unwrap_or(&self.likely));
            self.counters.dropped.unreachable += u64::from(is_missed && self.owed.is_empty());
            self.deliver();
        }
        Ok(())
    }

    #[inline]
    fn flush(&mut self) {
        self.inbound.flush();
        self.deliver();
        self.outbound.flush();
        self.router.end_burst();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        if accept {
            self.claims.take(Topic::Members(group), self.claims.seat.0);
        } else {
            self.claims.release(Topic::Members(group), self.claims.seat.0);
        }
    }

    #[inline]
    fn icrc(&self) -> Icrc {
        Icrc::Omitted
    }

    #[inline]
    fn prepare_sleep(&mut self) -> bool {
        let has_work = self.inbound.prepare_sleep()
            || self.owed.iter().any(|&seat| self.outbound.want_room(seat, self.frame_len));
        // Whatever ends the sleep has to be taken from its socket.
        if !has_work {
            self.next_look = 0;
        }
        has_work
    }

    #[inline]
    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        Some(self)
    }
}

impl Drop for ShmLink {
    fn drop(&mut self) {
        if process::id() == self.opener {
            // The next process to open a link removes it otherwise.
            let _ = fs::remove_file(self.directory.socket(&self.fabric, self.claims.seat));
            self.inbound.hang_up(self.set.as_fd());
            self.outbound.hang_up(self.set.as_fd());
            self.claims.release_all();
        }
    }
}

/// Readable when the link has work: see [the module](crate::link#sleeping).
impl AsFd for ShmLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.set.as_fd()
    }
}

impl fmt::Debug for ShmLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ShmLink({}, seat {}, {})", self.fabric, self.claims.seat.0, self.mac)
    }
}
