//! The kinds of object that the firmware has, and the numbers that it gives them.

use core::fmt;

use crate::ifc::*;

/// What the firmware calls an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number(pub(crate) u32);

impl From<Number> for u64 {
    fn from(number: Number) -> Self {
        number.0.into()
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

/// How objects of one kind begin and end. Each command comes with the field that has the number.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(super) create: (Opcode, Field),
    pub(super) destroy: (Opcode, Field),
}

macro_rules! kinds {
    ($($name:ident: $create:expr, $given:expr, $destroy:expr, $taken:expr;)*) => {
        impl Kind {
            $(pub(crate) const $name: Self =
                Self { create: ($create, $given), destroy: ($destroy, $taken) };)*
        }
    };
}

kinds! {
    UAR: op::ALLOC_UAR, alloc_uar_out::UAR, op::DEALLOC_UAR, dealloc_uar_in::UAR;
    PD: op::ALLOC_PD, alloc_pd_out::PD, op::DEALLOC_PD, dealloc_pd_in::PD;
    EQ: op::CREATE_EQ, create_eq_out::EQ_NUMBER, op::DESTROY_EQ, destroy_eq_in::EQ_NUMBER;
    CQ: op::CREATE_CQ, create_cq_out::CQN, op::DESTROY_CQ, destroy_cq_in::CQN;
    QP: op::CREATE_QP, create_qp_out::QPN, op::DESTROY_QP, destroy_qp_in::QPN;
    RMP: op::CREATE_RMP, create_rmp_out::RMPN, op::DESTROY_RMP, destroy_rmp_in::RMPN;
    SQ: op::CREATE_SQ, create_sq_out::SQN, op::DESTROY_SQ, destroy_sq_in::SQN;
    RQ: op::CREATE_RQ, create_rq_out::RQN, op::DESTROY_RQ, destroy_rq_in::RQN;
    TIS: op::CREATE_TIS, create_tis_out::TISN, op::DESTROY_TIS, destroy_tis_in::TISN;
    TIR: op::CREATE_TIR, create_tir_out::TIRN, op::DESTROY_TIR, destroy_tir_in::TIRN;
    KEY: op::CREATE_MKEY, create_mkey_out::MKEY_INDEX,
        op::DESTROY_MKEY, destroy_mkey_in::MKEY_INDEX;
    TRANSPORT_DOMAIN: op::ALLOC_TRANSPORT_DOMAIN, alloc_transport_domain_out::TRANSPORT_DOMAIN,
        op::DEALLOC_TRANSPORT_DOMAIN, dealloc_transport_domain_in::TRANSPORT_DOMAIN;
}
