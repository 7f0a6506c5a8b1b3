//! Every command that the model has.

use super::qp::Transition;
use super::state::Card;
use crate::ifc::*;
use crate::parts::command_queue::name_of;
use crate::parts::firmware::Stage;
use crate::parts::objects::Kind;
use crate::parts::refusal::{Outcome, Refusal};
use crate::violation::Rule;

struct Command {
    opcode: u16,
    input: &'static Layout,
    output: &'static Layout,
    /// The first stage of bring-up that has it.
    stage: Stage,
    run: fn(&mut Card, &[u8], &mut [u8]) -> Outcome,
}

macro_rules! commands {
    ($($stage:ident { $($opcode:ident($input:ident, $output:ident) => $run:expr;)* })*) => {
        const COMMANDS: &[Command] = &[$($(Command {
            opcode: opcode::$opcode,
            input: &$input::LAYOUT,
            output: &$output::LAYOUT,
            stage: Stage::$stage,
            run: $run,
        },)*)*];
    };
}

/// For settings that change nothing in the model, and for counters, which all read 0.
fn accept(_: &mut Card, _: &[u8], _: &mut [u8]) -> Outcome {
    Ok(())
}

commands! {
    Disabled {
        ENABLE_HCA(enable_hca_in, enable_hca_out) => Card::enable;
    }
    Enabled {
        DISABLE_HCA(disable_hca_in, disable_hca_out) => Card::disable;
        NOP(nop_in, nop_out) => accept;
        QUERY_ISSI(query_issi_in, query_issi_out) => Card::query_issi;
        SET_ISSI(set_issi_in, set_issi_out) => Card::set_issi;
        QUERY_PAGES(query_pages_in, query_pages_out) => Card::query_pages;
        MANAGE_PAGES(manage_pages_in, manage_pages_out) => Card::manage_pages;
    }
    Booted {
        QUERY_HCA_CAP(query_hca_cap_in, query_hca_cap_out) => Card::query_capabilities;
        SET_HCA_CAP(set_hca_cap_in, set_hca_cap_out) => Card::set_capabilities;
        QUERY_ADAPTER(query_adapter_in, query_adapter_out) => accept;
        ACCESS_REG(access_register_in, access_register_out) => Card::access_register;
        INIT_HCA(init_hca_in, init_hca_out) => Card::init;
    }
    Running {
        TEARDOWN_HCA(teardown_hca_in, teardown_hca_out) => Card::tear_down;
        SET_DRIVER_VERSION(set_driver_version_in, set_driver_version_out) => accept;
        QUERY_SPECIAL_CONTEXTS(query_special_contexts_in, query_special_contexts_out) => Card::query_special_keys;

        ALLOC_UAR(alloc_uar_in, alloc_uar_out) => |c, _, o| c.create_plain(Kind::Uar, alloc_uar_out::UAR, o);
        DEALLOC_UAR(dealloc_uar_in, dealloc_uar_out) => |c, i, _| c.destroy(Kind::Uar, dealloc_uar_in::UAR.of(i));
        ALLOC_PD(alloc_pd_in, alloc_pd_out) => |c, _, o| c.create_plain(Kind::Pd, alloc_pd_out::PD, o);
        DEALLOC_PD(dealloc_pd_in, dealloc_pd_out) => |c, i, _| c.destroy(Kind::Pd, dealloc_pd_in::PD.of(i));
        ALLOC_XRCD(alloc_xrcd_in, alloc_xrcd_out) => |c, _, o| c.create_plain(Kind::Xrcd, alloc_xrcd_out::XRCD, o);
        DEALLOC_XRCD(dealloc_xrcd_in, dealloc_xrcd_out) => |c, i, _| c.destroy(Kind::Xrcd, dealloc_xrcd_in::XRCD.of(i));
        ALLOC_TRANSPORT_DOMAIN(alloc_transport_domain_in, alloc_transport_domain_out) =>
            |c, _, o| c.create_plain(Kind::TransportDomain, alloc_transport_domain_out::TRANSPORT_DOMAIN, o);
        DEALLOC_TRANSPORT_DOMAIN(dealloc_transport_domain_in, dealloc_transport_domain_out) =>
            |c, i, _| c.destroy(Kind::TransportDomain, dealloc_transport_domain_in::TRANSPORT_DOMAIN.of(i));
        ALLOC_Q_COUNTER(alloc_q_counter_in, alloc_q_counter_out) =>
            |c, _, o| c.create_plain(Kind::CounterSet, alloc_q_counter_out::COUNTER_SET_ID, o);
        DEALLOC_Q_COUNTER(dealloc_q_counter_in, dealloc_q_counter_out) =>
            |c, i, _| c.destroy(Kind::CounterSet, dealloc_q_counter_in::COUNTER_SET_ID.of(i));

        QUERY_Q_COUNTER(query_q_counter_in, query_q_counter_out) => accept;
        QUERY_VPORT_COUNTER(query_vport_counter_in, query_vport_counter_out) => accept;
        QUERY_VNIC_ENV(query_vnic_env_in, query_vnic_env_out) => accept;
        QUERY_CONG_STATISTICS(query_cong_statistics_in, query_cong_statistics_out) => accept;

        CREATE_EQ(create_eq_in, create_eq_out) => Card::create_eq;
        DESTROY_EQ(destroy_eq_in, destroy_eq_out) => |c, i, _| c.destroy(Kind::Eq, destroy_eq_in::EQ_NUMBER.of(i));
        CREATE_CQ(create_cq_in, create_cq_out) => Card::create_cq;
        QUERY_CQ(query_cq_in, query_cq_out) => Card::query_cq;
        MODIFY_CQ(modify_cq_in, modify_cq_out) => Card::modify_cq;
        DESTROY_CQ(destroy_cq_in, destroy_cq_out) => |c, i, _| c.destroy(Kind::Cq, destroy_cq_in::CQN.of(i));
        CREATE_MKEY(create_mkey_in, create_mkey_out) => Card::create_mkey;
        DESTROY_MKEY(destroy_mkey_in, destroy_mkey_out) => |c, i, _| c.destroy(Kind::Mkey, destroy_mkey_in::MKEY_INDEX.of(i));

        CREATE_QP(create_qp_in, create_qp_out) => Card::create_qp;
        RST2INIT_QP(rst2init_qp_in, rst2init_qp_out) => |c, i, _| c.modify_qp(Transition::ResetToInit, i);
        INIT2INIT_QP(init2init_qp_in, init2init_qp_out) => |c, i, _| c.modify_qp(Transition::InitToInit, i);
        INIT2RTR_QP(init2rtr_qp_in, init2rtr_qp_out) => |c, i, _| c.modify_qp(Transition::InitToRtr, i);
        RTR2RTS_QP(rtr2rts_qp_in, rtr2rts_qp_out) => |c, i, _| c.modify_qp(Transition::RtrToRts, i);
        RTS2RTS_QP(rts2rts_qp_in, rts2rts_qp_out) => |c, i, _| c.modify_qp(Transition::RtsToRts, i);
        SQERR2RTS_QP(sqerr2rts_qp_in, sqerr2rts_qp_out) => |c, i, _| c.modify_qp(Transition::SqErrorToRts, i);
        TO_ERR_QP(qp_2err_in, qp_2err_out) => Card::stop_qp;
        TO_RST_QP(qp_2rst_in, qp_2rst_out) => Card::reset_qp;
        QUERY_QP(query_qp_in, query_qp_out) => Card::query_qp;
        DESTROY_QP(destroy_qp_in, destroy_qp_out) => |c, i, _| c.destroy(Kind::Qp, destroy_qp_in::QPN.of(i));
        ATTACH_TO_MCG(attach_to_mcg_in, attach_to_mcg_out) => Card::attach;
        DETACH_FROM_MCG(detach_from_mcg_in, detach_from_mcg_out) => Card::detach;

        CREATE_RMP(create_rmp_in, create_rmp_out) => Card::create_rmp;
        MODIFY_RMP(modify_rmp_in, modify_rmp_out) => Card::modify_rmp;
        QUERY_RMP(query_rmp_in, query_rmp_out) => Card::query_rmp;
        DESTROY_RMP(destroy_rmp_in, destroy_rmp_out) => |c, i, _| c.destroy(Kind::Rmp, destroy_rmp_in::RMPN.of(i));
        CREATE_XRC_SRQ(create_xrc_srq_in, create_xrc_srq_out) => Card::create_xrc_srq;
        DESTROY_XRC_SRQ(destroy_xrc_srq_in, destroy_xrc_srq_out) =>
            |c, i, _| c.destroy(Kind::XrcSrq, destroy_xrc_srq_in::XRC_SRQN.of(i));

        QUERY_VPORT_STATE(query_vport_state_in, query_vport_state_out) => Card::query_vport_state;
        MODIFY_VPORT_STATE(modify_vport_state_in, modify_vport_state_out) => accept;
        QUERY_HCA_VPORT_PKEY(query_hca_vport_pkey_in, query_hca_vport_pkey_out) => Card::query_pkey;
        QUERY_NIC_VPORT_CONTEXT(query_nic_vport_context_in, query_nic_vport_context_out) => Card::query_vport;
        MODIFY_NIC_VPORT_CONTEXT(modify_nic_vport_context_in, modify_nic_vport_context_out) => Card::modify_vport;
        SET_ROCE_ADDRESS(set_roce_address_in, set_roce_address_out) => Card::set_roce_address;
        QUERY_ROCE_ADDRESS(query_roce_address_in, query_roce_address_out) => Card::query_roce_address;
        SET_L2_TABLE_ENTRY(set_l2_table_entry_in, set_l2_table_entry_out) => Card::set_l2_entry;
        DELETE_L2_TABLE_ENTRY(delete_l2_table_entry_in, delete_l2_table_entry_out) => Card::delete_l2_entry;

        CREATE_TIS(create_tis_in, create_tis_out) => Card::create_tis;
        DESTROY_TIS(destroy_tis_in, destroy_tis_out) => |c, i, _| c.destroy(Kind::Tis, destroy_tis_in::TISN.of(i));
        CREATE_SQ(create_sq_in, create_sq_out) => Card::create_sq;
        MODIFY_SQ(modify_sq_in, modify_sq_out) => Card::modify_sq;
        QUERY_SQ(query_sq_in, query_sq_out) => Card::query_sq;
        DESTROY_SQ(destroy_sq_in, destroy_sq_out) => |c, i, _| c.destroy(Kind::Sq, destroy_sq_in::SQN.of(i));
        CREATE_RQ(create_rq_in, create_rq_out) => Card::create_rq;
        MODIFY_RQ(modify_rq_in, modify_rq_out) => Card::modify_rq;
        QUERY_RQ(query_rq_in, query_rq_out) => Card::query_rq;
        DESTROY_RQ(destroy_rq_in, destroy_rq_out) => |c, i, _| c.destroy(Kind::Rq, destroy_rq_in::RQN.of(i));

        CREATE_RQT(create_rqt_in, create_rqt_out) => Card::create_rqt;
        MODIFY_RQT(modify_rqt_in, modify_rqt_out) => Card::modify_rqt;
        DESTROY_RQT(destroy_rqt_in, destroy_rqt_out) => |c, i, _| c.destroy(Kind::Rqt, destroy_rqt_in::RQTN.of(i));
        CREATE_TIR(create_tir_in, create_tir_out) => Card::create_tir;
        MODIFY_TIR(modify_tir_in, modify_tir_out) => |c, i, _| c.own.objects.find(Kind::Tir, modify_tir_in::TIRN.of(i)).map(drop);
        DESTROY_TIR(destroy_tir_in, destroy_tir_out) => |c, i, _| c.destroy(Kind::Tir, destroy_tir_in::TIRN.of(i));
        CREATE_FLOW_TABLE(create_flow_table_in, create_flow_table_out) => Card::create_flow_table;
        MODIFY_FLOW_TABLE(modify_flow_table_in, modify_flow_table_out) => Card::modify_flow_table;
        SET_FLOW_TABLE_ROOT(set_flow_table_root_in, set_flow_table_root_out) => Card::set_root_table;
        DESTROY_FLOW_TABLE(destroy_flow_table_in, destroy_flow_table_out) =>
            |c, i, _| c.destroy(Kind::FlowTable, destroy_flow_table_in::TABLE_ID.of(i));
        CREATE_FLOW_GROUP(create_flow_group_in, create_flow_group_out) => Card::create_flow_group;
        DESTROY_FLOW_GROUP(destroy_flow_group_in, destroy_flow_group_out) => Card::destroy_flow_group;
        SET_FLOW_TABLE_ENTRY(set_fte_in, set_fte_out) => Card::set_flow;
        DELETE_FLOW_TABLE_ENTRY(delete_fte_in, delete_fte_out) => Card::delete_flow;
    }
}

fn find(opcode: u16) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.opcode == opcode)
}

pub(super) fn input_layout(opcode: u16) -> Option<&'static Layout> {
    find(opcode).map(|command| command.input)
}

pub(super) fn creates_object(opcode: u16) -> bool {
    let is_creation =
        |name: &str| ["create_", "alloc_", "set_fte"].iter().any(|it| name.starts_with(it));
    find(opcode).is_some_and(|command| is_creation(command.input.name))
}

impl Card {
    /// Runs a command. If that fails, it gives the status.
    pub(super) fn execute(&mut self, input: &[u8], output: &mut [u8]) -> Result<(), u8> {
        self.dispatch(input, output).map_err(|Refusal { status, rule, why }| {
            if let Some(rule) = rule {
                self.report.note(rule, format!("{}: {why}", name_of(be16(input, 0))));
            }
            status
        })
    }

    fn dispatch(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let refuse = |status, why: String| Refusal::new(status, Rule::Command, why);
        let command = find(be16(input, 0));
        let command =
            command.ok_or_else(|| refuse(status::BAD_OP, "no such command".to_owned()))?;
        let fields_end = command.output.fields.iter().map(|(_, field)| field.range().end).max();
        if input.len() < command.input.len {
            return Err(refuse(status::BAD_INPUT_LEN, format!("{} bytes of input", input.len())));
        } else if output.len() < fields_end.unwrap_or(0) {
            return Err(refuse(
                status::BAD_OUTPUT_LEN,
                format!("{} bytes of output", output.len()),
            ));
        }
        self.require_stage(command.stage)?;
        (command.run)(self, input, output)
    }
}
