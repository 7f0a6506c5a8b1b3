//! One agent: checking what it sends, and sorting what it gets.

use core::task::Waker;

use super::inbox::{Arrival, Inbox};
use super::outbox::Outbox;
use super::post::Post;
use super::rmpp::{self, Packet, Reason};
use crate::counter::count;
use crate::error::ensure;
use crate::mad::{AgentConfig, Datagram, Header, MAD_LEN, Oui, Patience, Received, TransactionId};
use crate::{Arena, Error, Instant, MadAddress, Port, Result, Status};

/// Where a vendor's MAD names its maker.
const OUI_AT: usize = 37;
const ENDED: Error = Error::new(Status::RemoteError, "the peer ended the transfer");

pub(crate) struct AgentRecord {
    pub(crate) port: Port,
    pub(crate) config: AgentConfig,
    pub(crate) waiter: Option<Waker>,
    /// The high half of its requests' transactions.
    pub(super) tag: u32,
    last_transaction: u32,
    /// It has none if a [`MadService`](crate::provider::MadService) keeps its messages.
    boxes: Option<(Outbox, Inbox)>,
}

fn oui_of(after_header: &[u8]) -> Option<Oui> {
    let &[a, b, c] = after_header.get(OUI_AT.saturating_sub(Header::LEN)..)?.first_chunk()?;
    Some(Oui::new(u32::from_be_bytes([0, a, b, c])))
}

impl AgentRecord {
    pub(super) const fn bytes(mads: u32) -> usize {
        Outbox::bytes(mads, mads).saturating_add(Inbox::bytes(mads, mads))
    }

    /// It keeps its own messages if it is given an arena.
    pub(crate) fn new(
        port: Port,
        config: AgentConfig,
        random: [u32; 2],
        arena: Option<Arena>,
    ) -> Result<Self> {
        let (depth, datagrams) = (config.depth(), config.datagrams());
        let boxes = arena.map(|arena| {
            let outbox = Outbox::new(arena, depth, datagrams)?;
            Ok((outbox, Inbox::new(arena, depth, datagrams, config.has_rmpp())?))
        });
        let [tag, last_transaction] = random;
        Ok(Self { port, config, waiter: None, tag, last_transaction, boxes: boxes.transpose()? })
    }

    /// Checks a message, and gives its header as it goes out and the rest of it.
    pub(crate) fn stamp<'a>(&mut self, message: &'a [u8]) -> Result<(Header, &'a [u8])> {
        let (mut header, rest) =
            (Header::of(message)?, message.get(Header::LEN..).unwrap_or_default());
        let (config, mix) = (&self.config, Status::InvalidParameterMix);
        ensure(header.class() == config.class(), mix, "the MAD is not of its agent's class")?;
        ensure(
            config.oui().is_none() || config.oui() == oui_of(rest),
            mix,
            "the MAD does not have its agent's OUI",
        )?;
        let fits = message.len() <= MAD_LEN || config.has_rmpp();
        ensure(fits, Status::BufferOverflow, "a MAD of more than 256 bytes needs RMPP")?;
        if !header.method().is_response() {
            header = header.with_agent_tag(self.tag);
            if header.transaction().get() == 0 {
                self.last_transaction = self.last_transaction.checked_add(1).unwrap_or(1);
                header = header.with_transaction(TransactionId::new(self.last_transaction));
            }
        }
        Ok((header, rest))
    }

    pub(crate) fn send(
        &mut self,
        to: &MadAddress,
        (header, rest): (Header, &[u8]),
        patience: Patience,
    ) -> Result<()> {
        let is_long = rest.len() > MAD_LEN.saturating_sub(Header::LEN) || rmpp::is_active(rest);
        let repeated =
            header.class().rmpp_header_len().filter(|_| self.config.has_rmpp() && is_long);
        let (outbox, _) = self.boxes.as_mut().ok_or(Error::new(Status::NotSupported, "agents"))?;
        outbox.push(to, (header, rest), repeated, patience)
    }

    pub(crate) fn recv(&mut self, into: &mut [u8]) -> Option<Received> {
        let (outbox, inbox) = self.boxes.as_mut()?;
        match (outbox.oldest_failure(), inbox.oldest()) {
            (Some(failure), message) if message.is_none_or(|message| failure < message) => {
                outbox.take_failure(failure.1, into)
            }
            (_, message) => inbox.take(message?.1, into),
        }
    }

    /// Whether a request is for this agent.
    pub(super) fn takes(&self, header: &Header, mad: &Datagram) -> bool {
        self.serves(header, mad) && self.config.methods().contains(header.method())
    }

    /// Whether a request is of this agent's class, version and maker.
    pub(super) fn serves(&self, header: &Header, mad: &Datagram) -> bool {
        let config = &self.config;
        (config.class(), config.class_version()) == (header.class(), header.class_version())
            && (config.oui().is_none() || config.oui() == mad.get(Header::LEN..).and_then(oui_of))
    }

    /// Takes in a packet that is about one of its transfers and is no segment, and says whether it was.
    pub(super) fn on_control(
        &mut self,
        from: &MadAddress,
        mad: &Datagram,
        packet: Result<Packet, Reason>,
        post: &mut Post<'_>,
    ) -> bool {
        let (header, Some((outbox, inbox))) = (Header::of_datagram(mad), &mut self.boxes) else {
            return false;
        };
        match (outbox.transfer_for(from, &header), packet) {
            (Some(slot), Ok(Packet::Ack { segment, window })) => {
                outbox.on_ack(slot, mad, (segment, window), post)
            }
            (Some(slot), Ok(Packet::End)) => outbox.fail(slot, ENDED, post),
            (Some(slot), Err(reason)) => {
                count(&mut post.counters.broken);
                outbox.abort(slot, mad, reason, post);
            }
            // Linux's sender has its receiver's method when it gives up.
            (None, Ok(Packet::End)) => {
                let methods = [header.method(), header.method().reversed()];
                if !methods.into_iter().any(|it| inbox.abandon(from, &header.with_method(it))) {
                    return false;
                } else if let Some(slot) = outbox.request_for(from, &header) {
                    outbox.fail(slot, ENDED, post);
                }
            }
            _ => return false,
        }
        true
    }

    /// Takes in a request that is for it, or a response that has its tag.
    pub(super) fn on_message(&mut self, from: &MadAddress, mad: &Datagram, post: &mut Post<'_>) {
        let (header, Some((outbox, inbox))) = (Header::of_datagram(mad), &mut self.boxes) else {
            return;
        };
        let packet = rmpp::parse(header.class(), mad).filter(|_| self.config.has_rmpp());
        if matches!(packet, Some(Ok(Packet::Data { .. }))) && inbox.repeats_ended(from, mad, post) {
            return;
        }
        let request = outbox.request_for(from, &header).filter(|_| header.method().is_response());
        let arrival = match packet {
            // One that turns a transfer round says nothing new: a response starts with one segment.
            Some(Ok(Packet::Ack { segment: 0, .. })) => return,
            Some(Ok(Packet::Ack { .. } | Packet::End)) => {
                return count(&mut post.counters.unmatched);
            }
            _ if header.method().is_response() && request.is_none() => {
                return count(&mut post.counters.unmatched);
            }
            _ if request.is_none() && outbox.is_answering(from, &header) => {
                return count(&mut post.counters.duplicates);
            }
            None => inbox.push(from, mad, post),
            Some(Ok(Packet::Data { segment, is_last, len })) => {
                inbox.on_segment(from, mad, (segment, is_last, len), post)
            }
            Some(Err(reason)) => {
                inbox.abandon(from, &header);
                post.tell(from, &rmpp::end(mad, false, reason));
                return count(&mut post.counters.broken);
            }
        };
        let Some(slot) = request else { return };
        match arrival {
            Arrival::Dropped => {}
            Arrival::Progress(segment) => outbox.note_progress(slot, segment),
            Arrival::Whole => outbox.remove(slot),
            Arrival::TooLong => {
                outbox.fail(
                    slot,
                    Error::new(Status::BufferOverflow, "the agent's datagrams"),
                    post,
                );
            }
        }
    }

    /// Sends what is due, and gives the next deadline.
    pub(super) fn run(&mut self, post: &mut Post<'_>) -> Option<Instant> {
        let (outbox, inbox) = self.boxes.as_mut()?;
        Instant::earliest(outbox.run(post), inbox.run(post))
    }

    /// Whether it may have something to receive.
    pub(super) fn may_have_news(&self) -> bool {
        let has_any = |(outbox, inbox): &(Outbox, Inbox)| {
            outbox.oldest_failure().or(inbox.oldest()).is_some()
        };
        self.boxes.as_ref().is_none_or(has_any)
    }
}
