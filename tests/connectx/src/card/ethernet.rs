//! The queues for plain Ethernet frames.

use bareverbs::raw::Sge;

use super::state::Card;
use crate::ifc::*;
use crate::memory::{Reading, Writing};
use crate::parts::cq::{Cqe, CqeKind};
use crate::parts::ethernet::{ERROR, READY, RESET, Rq, Sq};
use crate::parts::objects::{Id, Kind, named};
use crate::parts::offloads;
use crate::parts::receives::{CYCLIC, ReceiveRing, work_queue};
use crate::parts::refusal::{Outcome, Refusal, check};
use crate::parts::sends::{Fetched, SendRing};
use crate::parts::wqe::{self, Flaw, LARGE_SEND, NOP, SEND, Segment, UNIT};
use crate::roce::handles::HANDLES;
use crate::violation::Rule;

const MIN_FRAME: usize = 60;
const MAX_FRAME: usize = 1 << 18;
/// Where in a WQE its Ethernet segment's length of inline headers is. They follow it.
const INLINE_HEADERS: usize = UNIT + 12;
const INSERT_VLAN: u16 = 1 << 15;

fn check_transition(state: u32, from: u32, to: u32) -> Outcome {
    if state == from
        && matches!((from, to), (RESET | READY, READY) | (READY, ERROR) | (READY | ERROR, RESET))
    {
        return Ok(());
    }
    let why = format!("from state {from} to {to}, in state {state}");
    Err(Refusal::new(status::BAD_RESOURCE_STATE, Rule::Order, why))
}

impl Card {
    pub(super) fn create_tis(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let domain =
            Id(Kind::TransportDomain, tisc::TRANSPORT_DOMAIN.of(create_tis_in::CTX.within(input)));
        self.create(Kind::Tis, &[domain], Vec::new())
            .map(|number| create_tis_out::TISN.set(output, number))
    }

    pub(super) fn create_sq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_sq_in::CTX.within(input);
        let wq = sqc::WQ.within(context);
        check(sqc::STATE.of(context) == RESET, "state")?;
        check(sqc::TIS_LST_SZ.of(context) <= 1, "tis_lst_sz")?;
        check(
            wq::WQ_TYPE.of(wq) == CYCLIC && wq::LOG_WQ_STRIDE.of(wq) == 6,
            "wq_type or log_wq_stride",
        )?;
        let ((buffer, memory), uar) = (work_queue(self.bus(), wq)?, wq::UAR_PAGE.of(wq));
        let mut uses = vec![
            Id(Kind::Cq, sqc::CQN.of(context)),
            Id(Kind::Pd, wq::PD.of(wq)),
            Id(Kind::Uar, uar),
        ];
        uses.extend(
            sqc::TIS_LST_SZ.is_set(context).then(|| Id(Kind::Tis, sqc::TIS_NUM_0.of(context))),
        );
        let number = self.create(Kind::Sq, &uses, memory)?;
        let sends = SendRing::new(buffer, 0, 1 << wq::LOG_WQ_SZ.of(wq), wq::DBR_ADDR.get(wq), uar);
        self.own.sqs.insert(number, Sq { context: context[..sqc::LAYOUT.len].to_vec(), sends });
        create_sq_out::SQN.set(output, number);
        Ok(())
    }

    pub(super) fn modify_sq(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let sq = named(&mut self.own.sqs, Kind::Sq, modify_sq_in::SQN.of(input))?;
        let to = sqc::STATE.of(modify_sq_in::CTX.within(input));
        check_transition(sqc::STATE.of(&sq.context), modify_sq_in::SQ_STATE.of(input), to)?;
        sqc::STATE.set(&mut sq.context, to);
        if to == RESET {
            sq.sends.reset();
        }
        Ok(())
    }

    pub(super) fn query_sq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let sq = named(&mut self.own.sqs, Kind::Sq, query_sq_in::SQN.of(input))?;
        put(query_sq_out::SQ_CONTEXT.within_mut(output), 0, &sq.context);
        Ok(())
    }

    pub(super) fn create_rq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_rq_in::CTX.within(input);
        let wq = rqc::WQ.within(context);
        check(rqc::STATE.of(context) == RESET, "state")?;
        check(
            !rqc::MEM_RQ_TYPE.is_set(context) && !rqc::SCATTER_FCS.is_set(context),
            "mem_rq_type or scatter_fcs",
        )?;
        let (buffer, memory) = work_queue(self.bus(), wq)?;
        let ring = ReceiveRing::of_work_queue(buffer, wq)?;
        // Linux's RQ for dropping frames has no PD.
        let mut uses = vec![Id(Kind::Cq, rqc::CQN.of(context))];
        uses.extend(wq::PD.is_set(wq).then(|| Id(Kind::Pd, wq::PD.of(wq))));
        let number = self.create(Kind::Rq, &uses, memory)?;
        self.own.rqs.insert(number, Rq { context: context[..rqc::LAYOUT.len].to_vec(), ring });
        create_rq_out::RQN.set(output, number);
        Ok(())
    }

    pub(super) fn modify_rq(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let rq = named(&mut self.own.rqs, Kind::Rq, modify_rq_in::RQN.of(input))?;
        let to = rqc::STATE.of(modify_rq_in::CTX.within(input));
        check_transition(rqc::STATE.of(&rq.context), modify_rq_in::RQ_STATE.of(input), to)?;
        if to == RESET {
            rq.ring.reset();
        }
        rqc::STATE.set(&mut rq.context, to);
        Ok(())
    }

    pub(super) fn query_rq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let rq = named(&mut self.own.rqs, Kind::Rq, query_rq_in::RQN.of(input))?;
        put(query_rq_out::RQ_CONTEXT.within_mut(output), 0, &rq.context);
        Ok(())
    }

    /// Ends an SQ's next WQE, and says whether there was one.
    pub(super) fn run_sq(&mut self, number: u32) -> bool {
        let sq = &self.own.sqs[&number];
        let Some(fetched) = sq.sends.peek(self.bus(), number) else { return false };
        let mut context = sq.context.clone();
        let syndrome = match sqc::STATE.of(&context) {
            READY => self.send_frame(&context, &fetched).unwrap_or_else(|flaw| {
                self.report
                    .note(Rule::Wqe, format!("WQE {} of SQ {number:#x}: {flaw}", fetched.index));
                Some(syndrome::LOCAL_QP_OP)
            }),
            _ => Some(syndrome::FLUSHED),
        };
        let is_reported =
            syndrome != Some(syndrome::FLUSHED) || sqc::FLUSH_IN_ERROR_EN.is_set(&context);
        if syndrome.map_or(fetched.wqe.is_signaled(), |_| is_reported) {
            let cqe = Cqe {
                kind: if syndrome.is_some() { CqeKind::SendError } else { CqeKind::Sent },
                syndrome: syndrome.unwrap_or(0),
                queue: number,
                user_index: sqc::USER_INDEX.of(&context),
                wqe_opcode: fetched.wqe.opcode(),
                wqe_index: fetched.index,
                ..Cqe::default()
            };
            self.complete(sqc::CQN.of(&context), &cqe);
        }
        sqc::STATE.set(&mut context, if syndrome.is_some() { ERROR } else { READY });
        self.own.sqs.entry(number).and_modify(|sq| {
            (sq.context, sq.sends.next, sq.sends.oldest) = (context, fetched.end, fetched.end);
        });
        true
    }

    /// Gives the syndrome, if the WQE is sound but fails.
    fn send_frame(
        &mut self,
        context: &[u8],
        Fetched { wqe, flaw, .. }: &Fetched,
    ) -> Result<Option<u8>, Flaw> {
        flaw.map_or(Ok(()), Err)?;
        match wqe.opcode() {
            NOP => return Ok(None),
            SEND | LARGE_SEND if sqc::TIS_LST_SZ.is_set(context) && wqe.0.len() >= 2 * UNIT => {}
            _ => return Err("it is no SEND with an Ethernet segment, on an SQ with a TIS"),
        }
        let word = be16(&wqe.0, INLINE_HEADERS);
        let end = INLINE_HEADERS
            + 2
            + if word & INSERT_VLAN == 0 { usize::from(word & 0x3ff) } else { 0 };
        let mut frame =
            wqe.0.get(INLINE_HEADERS + 2..end).ok_or("its headers run past its end")?.to_vec();
        self.env.memory.scope.local_pd = wq::PD.of(sqc::WQ.within(context));
        for segment in wqe::segments(&wqe.0[end.next_multiple_of(UNIT)..])? {
            match segment {
                Segment::Inline(bytes) => frame.extend(bytes),
                Segment::Pointer(sge) if frame.len() + sge.byte_len() as usize > MAX_FRAME => {
                    return Ok(Some(syndrome::LOCAL_LENGTH));
                }
                Segment::Pointer(sge) => {
                    let Some(list) = self.env.memory.local::<Reading>(HANDLES.pd, &[sge]) else {
                        return Ok(Some(syndrome::LOCAL_PROTECTION));
                    };
                    let start = frame.len();
                    frame.resize(start + sge.byte_len() as usize, 0);
                    list.read(0, &mut frame[start..]);
                }
            }
        }
        if frame.len() < 14 {
            return Err("its frame has no whole header");
        } else if word & INSERT_VLAN != 0 {
            frame.splice(12..12, [[0x81, 0], array(&wqe.0, INLINE_HEADERS + 2)].concat());
        }
        let frames = match wqe.opcode() {
            LARGE_SEND => offloads::segment(&frame, be16(&wqe.0, UNIT + 6).into())
                .ok_or("it is no TCP segment")?,
            _ => vec![frame],
        };
        for mut frame in frames {
            offloads::fill_checksums(&mut frame, wqe.0[UNIT + 4]);
            frame.resize(frame.len().max(MIN_FRAME), 0);
            self.transmit(frame);
        }
        Ok(None)
    }

    pub(super) fn receive_ethernet(&mut self, frame: &[u8]) {
        for rq in self.own.steering.destinations(frame) {
            self.place(rq, frame);
        }
    }

    fn place(&mut self, number: u32, frame: &[u8]) -> Option<()> {
        let rq = self.own.rqs.get_mut(&number).filter(|rq| rqc::STATE.of(&rq.context) == READY)?;
        let (memory, mut frame) = (&mut self.env.memory, frame.to_vec());
        let receive = rq.ring.take(&memory.bus, &self.report)?;
        let checksum = offloads::packet_sum(&frame);
        let is_stripped =
            be16(&frame, 12) == 0x8100 && frame.len() >= 18 && !rqc::VSD.is_set(&rq.context);
        let vlan = is_stripped.then(|| be16(&Vec::from_iter(frame.drain(12..16)), 2));

        memory.scope.local_pd = wq::PD.of(rqc::WQ.within(&rq.context));
        memory.scope.reverses = false;
        let room: u64 = receive.segments.iter().map(Sge::byte_len).map(u64::from).sum();
        let syndrome = match memory.local::<Writing>(HANDLES.pd, &receive.segments) {
            None => syndrome::LOCAL_PROTECTION,
            Some(_) if room < frame.len() as u64 => syndrome::LOCAL_LENGTH,
            Some(list) => {
                list.write(0, &frame);
                0
            }
        };
        let cqe = Cqe {
            kind: if syndrome == 0 { CqeKind::Received } else { CqeKind::ReceiveError },
            syndrome,
            queue: number,
            user_index: rqc::USER_INDEX.of(&rq.context),
            wqe_index: receive.index,
            byte_count: u32::try_from(frame.len()).ok()?,
            vlan,
            checksum,
            ..Cqe::default()
        };
        if syndrome != 0 {
            rqc::STATE.set(&mut rq.context, ERROR);
        }
        let cq = rqc::CQN.of(&rq.context);
        self.complete(cq, &cqe);
        Some(())
    }
}
