//! The responder of an unreliable QP. It answers nothing, and no packet can fail it: what cannot be
//! placed is dropped, and its receive stays for the next message.

use bareverbs::{CompletionFlags, Opcode, Status};

use super::context::{Env, Fault, Terms};
use super::responder::{Refusal, Responder};
use crate::counters::Dropped;
use crate::memory::Writing;
use crate::wire::Packet;

impl Responder {
    /// A gap in the PSNs ends the message in progress, and the next first packet starts afresh.
    pub(super) fn receive_uc(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
    ) -> Result<(), Fault> {
        let psn = packet.bth.psn();
        let follows = psn == core::mem::replace(&mut self.expected, psn.after(1));
        if packet.place().first || !follows {
            self.partial = None;
        }
        if !packet.place().first && self.partial.is_none() {
            return Err(Dropped::OutOfSequence.into());
        }
        let placed =
            self.check_place(terms, packet).and_then(|len| self.on_data(terms, env, packet, len));
        placed.map_err(|refusal| {
            self.partial = None;
            match refusal {
                Refusal::NotReady => Dropped::NotReady.into(),
                Refusal::Nak(_) => Dropped::Violation.into(),
                Refusal::Receive(Status::LocalLengthError, _) => Dropped::TooLong.into(),
                Refusal::Receive(status, _) => self.fail_receive(terms, &mut env.cqs, status),
            }
        })
    }

    pub(super) fn receive_datagram(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        packet: &Packet<'_>,
        pkey_index: u16,
    ) -> Result<(), Fault> {
        let deth = packet.deth().ok_or(Dropped::BadOpcode)?;
        if deth.qkey() != terms.attr.qkey() {
            return Err(Dropped::BadQkey.into());
        }
        let len = self.place(terms, env, &[&packet.envelope.ip.prefix(), packet.payload])?;
        let completion = terms
            .received(Opcode::Recv, len)
            .with_flags(CompletionFlags::GRH)
            .with_source_qpn(deth.source_qpn())
            .with_pkey_index(pkey_index)
            .with_service_level(packet.envelope.tag.map_or(0, |tag| tag.priority()));
        self.complete(terms, &mut env.cqs, packet, completion);
        Ok(())
    }

    pub(super) fn receive_frame(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        frame: &[u8],
    ) -> Result<(), Fault> {
        let len = self.place(terms, env, &[frame])?;
        if let Some(receive) = self.receives.pop() {
            env.cqs
                .push(terms.recv_cq, terms.received(Opcode::Recv, len).with_wr_id(receive.wr_id));
        }
        Ok(())
    }

    /// Copies a whole message into the oldest receive, and gives its length.
    fn place(&mut self, terms: &Terms, env: &mut Env, parts: &[&[u8]]) -> Result<u32, Fault> {
        self.claim(terms, &mut env.srqs).map_err(|_| Dropped::NotReady)?;
        let (receive, list) = self.receives.target().ok_or(Dropped::NotReady)?;
        if parts.iter().map(|part| part.len()).sum::<usize>() > receive.len as usize {
            return Err(Dropped::TooLong.into());
        }
        let Some(list) = env.memory.local::<Writing>(self.receive_pd, list) else {
            return Err(self.fail_receive(terms, &mut env.cqs, Status::LocalProtectionError));
        };
        Ok(parts.iter().fold(0, |offset: u32, part| {
            list.write(offset, part);
            offset.saturating_add(u32::try_from(part.len()).unwrap_or(u32::MAX))
        }))
    }
}
