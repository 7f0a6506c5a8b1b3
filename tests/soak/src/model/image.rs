//! What a region that one peer can reach must hold.

use anyhow::{Result, bail, ensure};

use super::{Verb, Work};

/// Every MTU is a multiple of this.
const PACKET: usize = 256;

pub(crate) struct Image {
    pub(crate) initial: &'static [u8],
    /// After the requests that have succeeded.
    pub(crate) bytes: Vec<u8>,
    /// Those that have failed, in order. Any number of the first may have been carried out.
    doubtful: Vec<Work>,
}

impl Image {
    pub(crate) fn new(initial: &'static [u8]) -> Self {
        Self { initial, bytes: initial.to_vec(), doubtful: Vec::new() }
    }

    pub(crate) fn word(&self, offset: usize) -> u64 {
        self.bytes[offset..].first_chunk().map_or(0, |&word| u64::from_ne_bytes(word))
    }

    pub(crate) fn apply(&mut self, work: &Work) {
        let word = match work.verb {
            _ if work.trespasses() => return,
            Verb::Write { data, .. } => return self.bytes[work.place()].copy_from_slice(data),
            Verb::FetchAdd { add } => self.word(work.offset).wrapping_add(add),
            Verb::CompareSwap { expected, new } if self.word(work.offset) == expected => new,
            Verb::AtomicWrite { value } => value,
            _ => return,
        };
        self.bytes[work.place()].copy_from_slice(&word.to_ne_bytes());
    }

    pub(crate) fn doubt(&mut self, work: Work) {
        self.doubtful.push(work);
    }

    /// On a reliable connection, packets are carried out in order up to some point, and each once.
    pub(crate) fn check_in_order(mut self, found: &[u8]) -> Result<()> {
        let Some(first) = found.iter().zip(&self.bytes).position(|(is, due)| is != due) else {
            return Ok(());
        };
        let doubtful = std::mem::take(&mut self.doubtful);
        for packet in doubtful.iter().take_while(|work| !work.trespasses()).flat_map(packets) {
            self.apply(&packet);
            if self.bytes == found {
                return Ok(());
            }
        }
        bail!("no order of events explains byte {first} of a region of {}", found.len())
    }

    /// On an unreliable one, any may be lost, late or repeated. So all its writes to one place bring
    /// the same bytes, and each byte is either that or what it was.
    pub(crate) fn check_in_any_order(mut self, found: &[u8]) -> Result<()> {
        std::mem::take(&mut self.doubtful).iter().for_each(|work| self.apply(work));
        let is_wrong = |&at: &usize| found[at] != self.initial[at] && found[at] != self.bytes[at];
        let wrong = (0..found.len()).find(is_wrong);
        ensure!(wrong.is_none(), "no write explains byte {wrong:?} of a region of {}", found.len());
        Ok(())
    }
}

/// A write in the pieces that it may be cut into, or any other request whole.
fn packets(work: &Work) -> Vec<Work> {
    let Verb::Write { data, .. } = work.verb else { return vec![*work] };
    let piece =
        |(data, offset)| Work { verb: Verb::Write { data, immediate: None }, offset, ..*work };
    data.chunks(PACKET).zip((work.offset..).step_by(PACKET)).map(piece).collect()
}
