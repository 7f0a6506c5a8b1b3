//! The conversation over TCP in which the two sides trade addresses.

use bareverbs::{Error, Result, Status};

use super::address::{Address, LINE_LEN, Line};
use super::{Role, Tool};

/// The client's last word.
const DONE: &[u8] = b"done\0";

/// `ibv_srq_pingpong` sends this many addresses, however few QPs it has.
const SRQ_LINES: usize = 256;

/// A TCP connection to the other side, which never blocks.
pub trait Stream {
    /// Reads what has arrived, and says how many bytes that was: 0 if there are none yet.
    ///
    /// # Errors
    ///
    /// If the connection has ended.
    fn read(&mut self, into: &mut [u8]) -> Result<usize>;

    /// Queues as many bytes as there is room for, and says how many that was. The tools want an
    /// address in one piece, so an idle stream must have room for its 52 bytes.
    ///
    /// # Errors
    ///
    /// If the connection has ended.
    fn write(&mut self, bytes: &[u8]) -> Result<usize>;
}

#[derive(Clone, Copy, Debug)]
enum Step {
    WriteAddresses,
    ReadAddresses,
    WriteDone,
    ReadDone,
}

#[derive(Debug)]
pub(super) struct Exchange {
    /// What is left to do.
    steps: &'static [Step],
    /// How many bytes of the first of them are done.
    position: usize,
    /// How many addresses go each way.
    lines: usize,
    incoming: Line,
}

impl Exchange {
    pub(super) const fn new(tool: Tool, role: Role) -> Self {
        // The server's QPs are ready before the client learns of them. UC and UD depend on that,
        // since nothing would send a first message again that came too early.
        let steps = match role {
            Role::Client => &[Step::WriteAddresses, Step::ReadAddresses, Step::WriteDone],
            Role::Server => &[Step::ReadAddresses, Step::WriteAddresses, Step::ReadDone],
        };
        let lines = if matches!(tool, Tool::Srq) { SRQ_LINES } else { 1 };
        Self { steps, position: 0, lines, incoming: [0; LINE_LEN] }
    }

    pub(super) const fn is_over(&self) -> bool {
        self.steps.is_empty()
    }

    /// Goes as far as the stream allows, but stops at each of the peer's addresses and gives it with
    /// the index of its QP. `ours` gives the address of one of this side's QPs.
    pub(super) fn next_address(
        &mut self,
        stream: &mut impl Stream,
        ours: impl Fn(usize) -> Address,
    ) -> Result<Option<(usize, Address)>> {
        while let [step, later @ ..] = self.steps {
            let (index, offset) = (self.position / LINE_LEN, self.position % LINE_LEN);
            let all_lines = self.lines * LINE_LEN;
            let (moved, end) = match step {
                Step::WriteAddresses => {
                    (stream.write(&ours(index).to_line()[offset..])?, all_lines)
                }
                Step::ReadAddresses => (stream.read(&mut self.incoming[offset..])?, all_lines),
                Step::WriteDone => (stream.write(&DONE[offset..])?, DONE.len()),
                Step::ReadDone => {
                    (stream.read(&mut self.incoming[offset..DONE.len()])?, DONE.len())
                }
            };
            if moved == 0 {
                break;
            }
            self.position += moved;
            if self.position == end {
                (self.steps, self.position) = (later, 0);
            }
            match step {
                Step::ReadAddresses if offset + moved == LINE_LEN => {
                    return Ok(Some((index, Address::from_line(&self.incoming).ok_or(GARBLED)?)));
                }
                Step::ReadDone if self.is_over() && !self.incoming.starts_with(DONE) => {
                    return Err(GARBLED);
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

const GARBLED: Error = Error::new(Status::BadResponse, "the peer is not this pingpong tool");
