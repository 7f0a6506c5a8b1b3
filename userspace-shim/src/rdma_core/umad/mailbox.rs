//! One agent's requests that are under way, and what waits for it.

use std::collections::VecDeque;
use std::time::Duration;

use bareverbs::mad::{AgentConfig, Header, MAD_LEN, Patience, Received};
use bareverbs::{Error, Instant, MadAddress, Result, Status};

/// Where the RMPP header has its version, its type and its flags.
const RMPP_AT: usize = Header::LEN;
const RMPP_FLAGS_AT: usize = RMPP_AT + 2;
const RMPP_ACTIVE: u8 = 1;
/// Linux reports only timeouts, so a request that fails in another way ends this long after its last
/// try would have. A transfer's tries start afresh with each step that it makes.
const GRACE: Duration = Duration::from_secs(1);
const TRANSFER_GRACE: Duration = Duration::from_secs(60);
pub(super) const SILENCE: Error = Error::new(Status::Timeout, "the peer did not answer");

pub(super) struct Mailbox {
    config: AgentConfig,
    requests: Vec<Request>,
    waiting: VecDeque<(Received, Vec<u8>)>,
}

struct Request {
    to: MadAddress,
    header: Header,
    /// Its first datagram.
    start: Vec<u8>,
    patience: Patience,
    /// Set by the first poll, which has the caller's clock.
    deadline: Option<Instant>,
}

fn is_transfer(header: &Header, message: &[u8]) -> bool {
    let is_active = message.get(RMPP_FLAGS_AT).is_some_and(|flags| flags & RMPP_ACTIVE != 0);
    header.class().rmpp_header_len().is_some() && (is_active || message.len() > MAD_LEN)
}

impl Mailbox {
    pub(super) const fn new(config: AgentConfig) -> Self {
        Self { config, requests: Vec::new(), waiting: VecDeque::new() }
    }

    fn depth(&self) -> usize {
        self.config.depth() as usize
    }

    fn fits(&self, message: &[u8]) -> bool {
        let repeated = self.config.class().rmpp_header_len().unwrap_or(0);
        let datagrams = message.len().saturating_sub(repeated).div_ceil(MAD_LEN - repeated);
        datagrams <= self.config.datagrams() as usize
    }

    /// Checks a message, has `send` pass it to Linux, and awaits its response if it has one.
    pub(super) fn send(
        &mut self,
        to: &MadAddress,
        (header, mut message): (Header, Vec<u8>),
        patience: Patience,
        send: impl FnOnce(&[u8], Patience) -> Result<()>,
    ) -> Result<()> {
        let is_request = !header.method().is_response();
        let is_awaited = is_request && !patience.timeout().is_zero();
        // Every outcome must find room, and peers may have filled the agent's depth.
        let is_full = self.requests.len() >= self.depth()
            || self.requests.len() + self.waiting.len() >= 2 * self.depth();
        if is_request && self.position(&header).is_some() {
            return Err(Error::new(Status::AddressInUse, "that transaction is still under way"));
        } else if is_awaited && is_full {
            return Err(Error::new(Status::NoMoreEntries, "the agent's depth"));
        } else if !self.fits(&message) {
            return Err(Error::new(Status::BufferOverflow, "the agent's datagrams"));
        }
        if self.config.has_rmpp() && is_transfer(&header, &message) {
            message
                .resize(message.len().max(header.class().rmpp_header_len().unwrap_or(MAD_LEN)), 0);
            message[RMPP_AT..=RMPP_FLAGS_AT].copy_from_slice(&[1, 1, RMPP_ACTIVE]);
        } else {
            message.resize(MAD_LEN, 0);
        }
        if !is_awaited {
            let tries = if patience.timeout().is_zero() { Patience::DEFAULT } else { patience };
            return send(&message, Patience::new(Duration::ZERO, tries.retries()));
        }
        send(&message, patience)?;
        message.resize(MAD_LEN, 0);
        message.shrink_to_fit();
        self.requests.push(Request { to: *to, header, start: message, patience, deadline: None });
        Ok(())
    }

    /// Linux chooses the high half of a transaction.
    fn position(&self, header: &Header) -> Option<usize> {
        self.requests.iter().position(|it| it.header.transaction() == header.transaction())
    }

    fn fail(&mut self, index: usize, error: Error) {
        let Request { to, start, .. } = self.requests.remove(index);
        self.waiting.push_back((Received::Failed { to, len: start.len(), error }, start));
    }

    /// Takes in a peer's message, and says whether it was kept.
    pub(super) fn on_message(&mut self, from: MadAddress, mut message: Vec<u8>) -> bool {
        let Ok(header) = Header::of(&message) else { return false };
        match self.position(&header).filter(|_| header.method().is_response()) {
            Some(index) if !self.fits(&message) => {
                self.fail(index, Error::new(Status::BufferOverflow, "the agent's datagrams"));
                return true;
            }
            Some(index) => _ = self.requests.remove(index),
            None if header.method().is_response() => return false,
            None if self.waiting.len() >= self.depth() || !self.fits(&message) => return false,
            None => {}
        }
        if !is_transfer(&header, &message) {
            message.resize(MAD_LEN, 0);
        }
        self.waiting.push_back((Received::Message { from, len: message.len() }, message));
        true
    }

    /// Takes in the start of one of its own messages, and says whether that was news.
    pub(super) fn on_failure(
        &mut self,
        to: MadAddress,
        start: Vec<u8>,
        was_awaited: bool,
        error: Error,
    ) -> bool {
        let Ok(header) = Header::of(&start) else { return false };
        match self.position(&header).filter(|_| !header.method().is_response()) {
            Some(index) => self.fail(index, error),
            None if was_awaited || self.waiting.len() >= self.depth() => return false,
            None => {
                self.waiting.push_back((Received::Failed { to, len: start.len(), error }, start))
            }
        }
        true
    }

    /// Fails the requests that Linux has said nothing of, and says whether there were any.
    pub(super) fn expire(&mut self, now: Instant) -> bool {
        let (before, grace) =
            (self.requests.len(), if self.config.has_rmpp() { TRANSFER_GRACE } else { GRACE });
        for Request { patience, deadline, .. } in &mut self.requests {
            let tries = patience.timeout().saturating_mul(u32::from(patience.retries()) + 1);
            deadline.get_or_insert(now.after(tries).after(grace));
        }
        while let Some(index) = self.requests.iter().position(|it| it.deadline <= Some(now)) {
            self.fail(index, SILENCE);
        }
        self.requests.len() < before
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.requests.iter().filter_map(|request| request.deadline).min()
    }

    pub(super) fn take(&mut self, into: &mut [u8]) -> Option<Received> {
        let (_, bytes) = self.waiting.front()?;
        let Some(room) = into.get_mut(..bytes.len()) else {
            return Some(Received::TooLong { needed: bytes.len() });
        };
        room.copy_from_slice(bytes);
        self.waiting.pop_front().map(|(received, _)| received)
    }
}

#[cfg(test)]
mod tests {
    use bareverbs::mad::{Attribute, Class, MadStatus, Method, TransactionId};
    use zerocopy::IntoBytes;

    use super::*;

    const PEER: MadAddress = MadAddress::ZERO;
    const CONFIG: AgentConfig = AgentConfig::new(Class::ADMINISTRATION, 2).with_depth(2);

    fn request(transaction: u32) -> Header {
        Header::new(Class::ADMINISTRATION, 2, Method::GET, Attribute::CLASS_PORT_INFO)
            .with_transaction(TransactionId::new(transaction))
    }

    fn padded(header: Header, len: usize) -> Vec<u8> {
        header.as_bytes().iter().copied().chain(std::iter::repeat(0)).take(len).collect()
    }

    fn ask(mailbox: &mut Mailbox, transaction: u32) -> Result<(), Status> {
        let message = (request(transaction), padded(request(transaction), Header::LEN));
        mailbox
            .send(&PEER, message, Patience::DEFAULT, |_, _| Ok(()))
            .map_err(|error| error.status())
    }

    fn failure(mailbox: &mut Mailbox) -> Option<Status> {
        match mailbox.take(&mut [0; MAD_LEN])? {
            Received::Failed { error, .. } => Some(error.status()),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_request_has_one_outcome_even_if_linux_gives_none_or_is_late() {
        let mut mailbox = Mailbox::new(CONFIG);
        ask(&mut mailbox, 1).unwrap();
        assert!(!mailbox.expire(Instant::ZERO));
        assert_eq!(mailbox.deadline(), Some(Instant::ZERO.after(Duration::from_secs(5))));
        assert!(mailbox.expire(mailbox.deadline().unwrap()));
        assert!(!mailbox.on_failure(PEER, padded(request(1), Header::LEN), true, SILENCE));
        assert!(
            !mailbox.on_message(PEER, padded(request(1).response(MadStatus::SUCCESS), MAD_LEN))
        );
        assert_eq!([(); 2].map(|()| failure(&mut mailbox)), [Some(Status::Timeout), None]);
    }

    #[test]
    fn a_flood_of_requests_leaves_room_for_responses() {
        let mut mailbox = Mailbox::new(CONFIG);
        let kept = (1..100).filter(|&at| mailbox.on_message(PEER, padded(request(at), MAD_LEN)));
        assert_eq!(kept.count(), 2);
        let asked = [1, 1, 2, 3].map(|transaction| ask(&mut mailbox, transaction));
        assert_eq!(asked, [Ok(()), Err(Status::AddressInUse), Ok(()), Err(Status::NoMoreEntries)]);
        assert!(mailbox.on_message(PEER, padded(request(1).response(MadStatus::SUCCESS), MAD_LEN)));
        assert_eq!(ask(&mut mailbox, 3), Err(Status::NoMoreEntries));
    }

    #[test]
    fn a_long_response_waits_for_a_buffer_and_an_oversize_one_fails_its_request() {
        let mut mailbox = Mailbox::new(CONFIG.with_rmpp(true).with_datagrams(3));
        for (transaction, len) in [(1, 656), (2, 657)] {
            ask(&mut mailbox, transaction).unwrap();
            mailbox
                .on_message(PEER, padded(request(transaction).response(MadStatus::SUCCESS), len));
        }
        assert_eq!(mailbox.take(&mut [0; 655]), Some(Received::TooLong { needed: 656 }));
        assert_eq!(mailbox.take(&mut [0; 656]), Some(Received::Message { from: PEER, len: 656 }));
        assert_eq!(failure(&mut mailbox), Some(Status::BufferOverflow));
    }
}
