//! MADs as text, for people.

use core::fmt::{self, Debug, Display, Formatter};

use super::perf::{ClassPortInfo, ExtendedCounters, PerfMad, PortCounters};
use super::sa::{MemberRecord, NodeRecord, PathRecord, Record, SaMad};
use super::smp::{GuidInfo, NodeDescription, NodeInfo, PkeyTable, PortInfo, Smp};
use super::{CmMessage, Header};
use crate::Result;

const ROW: usize = 16;

/// Prints any bytes as a MAD: its header, and then a line for each thing that this crate can read in
/// it. The alternate form, `{:#}`, adds the bytes in hexadecimal. The wording may change.
///
/// ```
/// use bareverbs::mad::Dump;
/// use bareverbs::mad::smp::{NodeInfo, Smp};
///
/// let request = Smp::get::<NodeInfo>(0).with_route(&"0,1".parse()?);
/// assert!(Dump::new(request.bytes()).to_string().contains("Route(0,1)"));
/// # Ok::<(), bareverbs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dump<'a>(&'a [u8]);

impl<'a> Dump<'a> {
    /// The dump of a message, whole or not.
    pub const fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    fn contents(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Ok(smp) = Smp::of(self.0) {
            lines(smp.route(), out)?;
            line(smp.read::<NodeInfo>(), out)?;
            line(smp.read::<NodeDescription>(), out)?;
            line(smp.read::<PortInfo>(), out)?;
            line(smp.read::<PkeyTable>(), out)?;
            line(smp.read::<GuidInfo>(), out)?;
        } else if let Ok(mad) = PerfMad::of(self.0) {
            line(mad.read::<ClassPortInfo>(), out)?;
            line(mad.read::<PortCounters>(), out)?;
            line(mad.read::<ExtendedCounters>(), out)?;
        } else if let Ok(mad) = SaMad::of(self.0) {
            write!(out, "\nmask {:#x}", mad.mask())?;
            self.records::<NodeRecord>(out)?;
            self.records::<PathRecord>(out)?;
            self.records::<MemberRecord>(out)?;
        }
        line(CmMessage::of(self.0), out)
    }

    fn records<R: Record + Debug>(&self, out: &mut Formatter<'_>) -> fmt::Result {
        lines(SaMad::records::<R>(self.0).into_iter().flatten(), out)
    }
}

fn line(part: Result<impl Debug>, out: &mut Formatter<'_>) -> fmt::Result {
    lines(part.ok(), out)
}

fn lines(parts: impl IntoIterator<Item: Debug>, out: &mut Formatter<'_>) -> fmt::Result {
    parts.into_iter().try_for_each(|part| write!(out, "\n{part:?}"))
}

impl Display for Dump<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match Header::of(self.0) {
            Ok(header) => write!(out, "{} bytes, {header:?}", self.0.len())?,
            Err(_) => write!(out, "{} bytes, too few for a MAD", self.0.len())?,
        }
        self.contents(out)?;
        if out.alternate() {
            for (row, at) in self.0.chunks(ROW).zip((0usize..).step_by(ROW)) {
                write!(out, "\n{at:04x}:")?;
                row.iter().try_for_each(|byte| write!(out, " {byte:02x}"))?;
            }
        }
        Ok(())
    }
}
