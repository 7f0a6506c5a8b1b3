//! Creating and changing shared receive queues, and taking their receives.

use super::state::Card;
use crate::ifc::*;
use crate::parts::eq::Event;
use crate::parts::objects::{Id, Kind, named};
use crate::parts::receives::{Receive, ReceiveRing, Rmp, work_queue};
use crate::parts::refusal::{Outcome, check};

const READY: u32 = 1;

impl Card {
    pub(super) fn create_rmp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_rmp_in::CTX.within(input);
        let wq = rmpc::WQ.within(context);
        check(rmpc::STATE.of(context) == READY, "state")?;
        let (buffer, memory) = work_queue(self.bus(), wq)?;
        let (ring, pd) = (ReceiveRing::of_work_queue(buffer, wq)?, wq::PD.of(wq));
        let number = self.create(Kind::Rmp, &[Id(Kind::Pd, pd)], memory)?;
        let context = context[..rmpc::LAYOUT.len].to_vec();
        self.own.rmps.insert(number, Rmp { context, ring, pd, limit: wq::LWM.get(wq) });
        create_rmp_out::RMPN.set(output, number);
        Ok(())
    }

    pub(super) fn modify_rmp(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let rmp = named(&mut self.own.rmps, Kind::Rmp, modify_rmp_in::RMPN.of(input))?;
        let context = modify_rmp_in::CTX.within(input);
        check(modify_rmp_in::RMP_STATE.of(input) == READY, "rmp_state")?;
        check(rmpc::STATE.of(context) == READY, "state")?;
        if rmp_bitmask::LWM.is_set(modify_rmp_in::BITMASK.within(input)) {
            let limit = wq::LWM.get(rmpc::WQ.within(context));
            check(limit <= rmp.ring.len, "lwm")?;
            rmp.limit = limit;
        }
        Ok(())
    }

    pub(super) fn query_rmp(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let rmp = named(&mut self.own.rmps, Kind::Rmp, query_rmp_in::RMPN.of(input))?;
        let context = query_rmp_out::RMP_CONTEXT.within_mut(output);
        put(context, 0, &rmp.context);
        wq::LWM.set(rmpc::WQ.within_mut(context), rmp.limit);
        Ok(())
    }

    pub(super) fn take_shared(&mut self, number: u32) -> Option<Receive> {
        let (rmp, bus) = (self.own.rmps.get_mut(&number)?, &self.env.memory.bus);
        let receive = rmp.ring.take(bus, &self.report)?;
        if rmp.ring.waiting(bus) < rmp.limit {
            rmp.limit = 0;
            self.raise(Event::SrqLimit { rmp: number });
        }
        Some(receive)
    }

    /// Linux needs one to exist. The model has no XRC QP that could use it.
    pub(super) fn create_xrc_srq(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_xrc_srq_in::XRC_SRQ_CONTEXT_ENTRY.within(input);
        let uses =
            [(Kind::Pd, xrc_srqc::PD), (Kind::Cq, xrc_srqc::CQN), (Kind::Xrcd, xrc_srqc::XRCD)];
        let number = self.create(
            Kind::XrcSrq,
            &uses.map(|(kind, it)| Id(kind, it.of(context))),
            Vec::new(),
        )?;
        create_xrc_srq_out::XRC_SRQN.set(output, number);
        Ok(())
    }
}
