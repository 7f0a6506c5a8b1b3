//! Links that run the software adapter on Linux, with no RDMA support in the kernel.
//!
//! | Link | Carries | Privilege |
//! |---|---|---|
//! | [`ShmLink`] | frames, through shared memory to the same user's processes | none |
//! | [`UdpLink`] | RoCEv2 packets in a UDP socket, to bareverbs only | none |
//! | [`TapLink`] | frames, to the host's own network stack | `CAP_NET_ADMIN`, or a TAP of the user's own |
//! | [`PacketLink`] | frames, on an Ethernet interface | `CAP_NET_RAW` |
//! | [`XdpLink`] | frames, on an Ethernet interface, past the host's stack | `CAP_NET_RAW`, `CAP_NET_ADMIN` and `CAP_BPF` |
//! | [`QemuLink`] | frames, to a QEMU guest | none |
//!
//! A [`LinkSpec`] names any of them in text and opens it as a [`HostLink`]. [`Capture`] writes a
//! link's frames to a pcap file.
//!
//! ```no_run
//! use bareverbs::{Arena, Capacity};
//! use bareverbs_roce::Config;
//! use bareverbs_shim::link::LinkSpec;
//!
//! # let seed = [0; 16];
//! let address = "127.0.0.1".parse()?;
//! let link = "udp".parse::<LinkSpec>()?.open(address)?;
//! let config = Config::new(Capacity::host());
//! let device = bareverbs_roce::open(link, address, seed, &config, Arena::heap())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Sleeping
//!
//! No link blocks. Each has a descriptor, from `AsFd`, to wait on and never to read. After
//! `Link::flush`, with which every `Device::poll` ends, and then `Link::prepare_sleep`, it is readable if:
//!
//! - a frame waits, in the kernel or already inside the link;
//! - queued frames had found the kernel full, and it now has room;
//! - a transmit was refused in that burst, and the link now has room;
//! - the carrier may have changed.
//!
//! So poll the device, sleep until the descriptor is readable or the time from `Device::prepare_sleep`
//! comes, and repeat. Readiness is a level: with an edge-triggered reactor, clear it before the poll. A caller
//! who drives a bare link must call `carrier`, `receive` and `flush` each time that it wakes.

mod capture;
mod carrier;
mod channel;
mod counters;
mod ethernet;
mod filter;
mod host;
mod joint;
mod loss;
mod packet;
mod qemu;
mod refusal;
mod shm;
mod spec;
#[allow(unsafe_code)]
mod sys;
mod tap;
mod tunnel;
mod udp;
mod xdp;

pub use capture::Capture;
pub use counters::{LinkCounters, LinkDrops};
pub(crate) use ethernet::mac_for;
pub use host::HostLink;
pub(crate) use joint::start_joint_capture;
pub(crate) use loss::check_loss;
pub use packet::PacketLink;
pub use qemu::QemuLink;
pub(crate) use refusal::station;
pub use shm::ShmLink;
#[doc(hidden)]
pub use shm::ring;
pub use spec::LinkSpec;
pub use tap::TapLink;
pub use udp::UdpLink;
pub use xdp::XdpLink;
