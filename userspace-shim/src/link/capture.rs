//! Writing a link's frames to a pcap file.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::SystemTime;

use bareverbs::provider::Tenancy;
use bareverbs_hal::{Icrc, Link, LinkBusy, MacAddr};

use super::refusal::cannot;
use crate::pcap::Recorder;

const BUFFER: usize = 256 << 10;

/// A [`Link`] that writes the frames of another, in both directions, to a pcap file.
///
/// The file is written at the end of each burst, so it is complete whenever the link is idle,
/// however the process then ends. A write that fails ends the capture, and the link runs on.
pub struct Capture<L> {
    link: L,
    recorder: Option<Recorder>,
}

impl<L> Capture<L> {
    /// Captures to a new file at `path`, which replaces any that is there.
    ///
    /// # Errors
    ///
    /// If the file cannot be made or written.
    pub fn create(link: L, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        File::create(path)
            .and_then(|file| Self::new(link, file))
            .map_err(|error| cannot(format_args!("write a capture to {path:?}"), error))
    }

    /// Captures to `out`, which needs no buffer of its own.
    ///
    /// # Errors
    ///
    /// If the file's header cannot be written.
    pub fn new(link: L, out: impl Write + Send + 'static) -> io::Result<Self> {
        Ok(Self { link, recorder: Some(Recorder::new(BufWriter::with_capacity(BUFFER, out))?) })
    }

    /// Adds to the file at `path`, as other processes may at the same time.
    pub(super) fn join(link: L, path: &Path) -> io::Result<Self> {
        Ok(Self { link, recorder: Some(super::joint::join(path)?) })
    }

    pub(super) const fn off(link: L) -> Self {
        Self { link, recorder: None }
    }

    /// Ends the capture, if it has not ended, and closes its file. The link runs on.
    ///
    /// # Errors
    ///
    /// The first write that failed.
    pub fn end(&mut self) -> io::Result<()> {
        let ended = self.recorder.take().map_or(Ok(()), Recorder::finish);
        ended.map_err(|error| cannot("write the capture", error))
    }

    /// The link inside.
    pub const fn inner(&self) -> &L {
        &self.link
    }

    /// The link inside. Frames that pass through this are not captured.
    pub const fn inner_mut(&mut self) -> &mut L {
        &mut self.link
    }

    /// Ends the capture, and gives the link back.
    pub fn into_inner(self) -> L {
        self.link
    }
}

#[inline]
fn record(recorder: &mut Option<Recorder>, frame: &[u8]) {
    if let Some(recorder) = recorder
        && !frame.is_empty()
    {
        recorder.record(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), frame);
    }
}

impl<L: Link> Link for Capture<L> {
    fn mac(&self) -> MacAddr {
        self.link.mac()
    }

    fn mtu(&self) -> usize {
        self.link.mtu()
    }

    #[inline]
    fn carrier(&mut self) -> bool {
        self.link.carrier()
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.link.receive(|frame| {
            record(&mut self.recorder, frame);
            read(frame)
        })
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        self.link.transmit(len, |frame| {
            fill(frame);
            record(&mut self.recorder, frame);
        })
    }

    #[inline]
    fn flush(&mut self) {
        // The file first: what a peer has seen is then in it, even if the peer ends this process.
        if let Some(recorder) = &mut self.recorder {
            _ = recorder.flush();
        }
        self.link.flush();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        self.link.set_multicast(group, accept);
    }

    #[inline]
    fn udp_source_port(&self) -> Option<u16> {
        self.link.udp_source_port()
    }

    #[inline]
    fn icrc(&self) -> Icrc {
        match self.link.icrc() {
            Icrc::Omitted if self.recorder.is_some() => Icrc::Written,
            icrc => icrc,
        }
    }

    #[inline]
    fn prepare_sleep(&mut self) -> bool {
        self.link.prepare_sleep()
    }

    #[inline]
    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        self.link.tenancy()
    }
}

impl<L: AsFd> AsFd for Capture<L> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}

impl<L: fmt::Debug> fmt::Debug for Capture<L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Capture").field(&self.link).finish()
    }
}
