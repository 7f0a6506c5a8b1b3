//! Writing Ethernet frames to a pcap file.

use std::io::{self, Write};
use std::time::Duration;

use byteorder_slice::LittleEndian;
use pcap_file::pcap::{PcapHeader, PcapPacket};
use pcap_file::{Endianness, PcapError, TsResolution};

/// The most bytes of a frame that are kept.
const SNAP_LEN: u32 = 65_535;
const RESOLUTION: TsResolution = TsResolution::MicroSecond;

/// A pcap file, or the error that ended it.
pub(crate) struct Recorder(io::Result<Box<dyn Write + Send>>);

impl Recorder {
    pub(crate) fn new(mut out: impl Write + Send + 'static) -> io::Result<Self> {
        write_header(&mut out)?;
        out.flush()?;
        Ok(Self::resume(out))
    }

    /// For a file that has its header.
    pub(crate) fn resume(out: impl Write + Send + 'static) -> Self {
        Self(Ok(Box::new(out)))
    }

    pub(crate) fn record(&mut self, time: Duration, frame: &[u8]) {
        let len = u32::try_from(frame.len()).unwrap_or(u32::MAX);
        let packet = PcapPacket::new(time, len, &frame[..len.min(SNAP_LEN) as usize]);
        self.attempt(|out| {
            packet.write_to::<_, LittleEndian>(out, RESOLUTION, SNAP_LEN).map(drop).map_err(into_io)
        });
    }

    /// Gives the first write that failed, if any has.
    pub(crate) fn flush(&mut self) -> Result<(), &io::Error> {
        self.attempt(Write::flush);
        self.0.as_ref().map(drop)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        _ = self.flush();
        self.0.map(drop)
    }

    fn attempt(&mut self, write: impl FnOnce(&mut Box<dyn Write + Send>) -> io::Result<()>) {
        if let Ok(out) = &mut self.0
            && let Err(error) = write(out)
        {
            log::warn!("the capture has ended: {error}");
            self.0 = Err(error);
        }
    }
}

pub(crate) fn write_header(out: &mut impl Write) -> io::Result<()> {
    let header = PcapHeader {
        snaplen: SNAP_LEN,
        ts_resolution: RESOLUTION,
        endianness: Endianness::Little,
        ..PcapHeader::default()
    };
    header.write_to(out).map(drop).map_err(into_io)
}

fn into_io(error: PcapError) -> io::Error {
    match error {
        PcapError::IoError(error) => error,
        other => io::Error::other(other),
    }
}
