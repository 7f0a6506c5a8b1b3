//! The port's registers: whether it is up, its MTU and its speed.

use super::state::Card;
use crate::ifc::*;
use crate::parts::eq::Event;
use crate::parts::physical_port::{OVERHEAD, PhysicalPort};
use crate::parts::refusal::{Outcome, Refusal, check};

const PMTU: u32 = 0x5003;
const PTYS: u32 = 0x5004;
const PAOS: u32 = 0x5006;
/// Registers that Linux uses and that change nothing here: PFCC, PPCNT, the node's description and the
/// host's byte order.
const INERT: [u32; 4] = [0x5007, 0x5008, 0x6001, 0x7004];

const UP: u8 = 1;
const DOWN: u8 = 2;
const ETHERNET: u32 = 1 << 2;
const SPEED_100G: u32 = 1 << 20;

impl Card {
    pub(crate) fn set_carrier(&mut self, has_carrier: bool) {
        self.change_port(|port| port.has_carrier = has_carrier);
    }

    fn change_port(&mut self, change: impl FnOnce(&mut PhysicalPort)) {
        let was_up = self.port.is_up();
        change(&mut self.port);
        if self.port.is_up() != was_up && self.is_alive() {
            self.raise(Event::Port { is_up: !was_up });
        }
    }

    pub(super) fn query_vport_state(&mut self, _: &[u8], output: &mut [u8]) -> Outcome {
        query_vport_state_out::ADMIN_STATE.set(output, UP);
        query_vport_state_out::STATE.set(output, self.port.is_up());
        Ok(())
    }

    pub(super) fn access_register(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        check(nop_in::OP_MOD.of(input) <= 1, "op_mod")?;
        let (id, writes) =
            (access_register_in::REGISTER_ID.of(input), !nop_in::OP_MOD.is_set(input));
        let given = access_register_in::REGISTER_DATA.within(input);
        let into = access_register_out::REGISTER_DATA.within_mut(output);
        let (layout, local_port) = match id {
            PMTU => (pmtu_reg::LAYOUT, pmtu_reg::LOCAL_PORT),
            PAOS => (paos_reg::LAYOUT, paos_reg::LOCAL_PORT),
            PTYS => (ptys_reg::LAYOUT, ptys_reg::LOCAL_PORT),
            _ => return check(INERT.contains(&id), &format!("register_id {id:#x}")),
        };
        check(given.len() >= layout.len && into.len() >= layout.len, "length for the register")?;
        check(local_port.of(given) == 1, "local_port")?;
        local_port.set(into, 1u8);
        match id {
            PMTU => self.access_mtu(writes.then_some(given), into),
            PAOS => self.access_status(writes.then_some(given), into),
            _ => {
                check(ptys_reg::PROTO_MASK.of(given) & ETHERNET != 0, "proto_mask")?;
                ptys_reg::PROTO_MASK.set(into, ETHERNET);
                ptys_reg::ETH_PROTO_CAPABILITY.set(into, SPEED_100G);
                ptys_reg::ETH_PROTO_ADMIN.set(into, SPEED_100G);
                ptys_reg::ETH_PROTO_OPER.set(into, if self.port.is_up() { SPEED_100G } else { 0 });
                Ok(())
            }
        }
    }

    fn access_mtu(&mut self, written: Option<&[u8]>, into: &mut [u8]) -> Outcome {
        if let Some(mtu) = written.map(|given| pmtu_reg::ADMIN_MTU.get(given)) {
            check((68 + OVERHEAD..=self.port.max_mtu).contains(&mtu), "admin_mtu")?;
            self.port.mtu = mtu;
        }
        pmtu_reg::MAX_MTU.set(into, self.port.max_mtu.min(u16::MAX.into()) as u64);
        pmtu_reg::ADMIN_MTU.set(into, self.port.mtu as u64);
        pmtu_reg::OPER_MTU.set(into, self.port.mtu as u64);
        Ok(())
    }

    fn access_status(&mut self, written: Option<&[u8]>, into: &mut [u8]) -> Outcome {
        match written
            .filter(|given| paos_reg::ASE.is_set(given))
            .map(|it| paos_reg::ADMIN_STATUS.get(it))
        {
            Some(status @ (UP | DOWN)) => self.change_port(|port| port.is_enabled = status == UP),
            Some(_) => return Err(Refusal::bad("admin_status")),
            None => {}
        }
        paos_reg::ADMIN_STATUS.set(into, if self.port.is_enabled { UP } else { DOWN });
        paos_reg::OPER_STATUS.set(into, if self.port.is_up() { UP } else { DOWN });
        Ok(())
    }
}
