//! A QP's attributes, to and from libibverbs.

use std::ffi::c_uint;
use std::ptr::NonNull;

use bareverbs::{
    AddressVector, Error, Gid, Grh, Lid, MigrationState, Port, Psn, QpAttr, QpMask, QpSizes,
    QpState, Result, Status,
};

use super::context::{Context, code, gid};
use super::errno::{check, created};
use super::ffi::*;

/// Each queue has room for one request at least, because stopping a QP posts one.
pub(super) fn qp_cap(sizes: QpSizes) -> ibv_qp_cap {
    ibv_qp_cap {
        max_send_wr: sizes.send_depth().max(1),
        max_recv_wr: sizes.recv_depth().max(1),
        // Inline bytes are posted as a segment.
        max_send_sge: sizes.send_segments().max(1),
        max_recv_sge: sizes.recv_segments().max(1),
        max_inline_data: sizes.max_inline(),
    }
}

impl ibv_ah_attr {
    /// `path`, whose source is at `sgid_index` in its port's GID table.
    pub fn new(path: &AddressVector, sgid_index: u8) -> Self {
        let grh = path.grh();
        Self {
            grh: ibv_global_route {
                dgid: ibv_gid { raw: grh.destination().octets() },
                flow_label: grh.flow_label(),
                sgid_index,
                hop_limit: grh.hop_limit(),
                traffic_class: grh.traffic_class(),
            },
            dlid: path.destination_lid().get(),
            sl: path.service_level(),
            src_path_bits: path.source_path_bits(),
            static_rate: path.static_rate(),
            is_global: path.is_global().into(),
            port_num: path.port().get(),
        }
    }
}

impl Context {
    /// Leaves the sizes that the QP really has in `init`. One that is to post atomic writes is an
    /// `ibv_qp_ex`.
    ///
    /// # Safety
    ///
    /// The PD, and the objects that `init` names, are alive.
    pub(super) unsafe fn create_qp(
        &self,
        pd: NonNull<ibv_pd>,
        init: &mut ibv_qp_init_attr,
        atomic_write: bool,
    ) -> Result<NonNull<ibv_qp>> {
        let subject = "the driver cannot give one QP all of these sizes";
        if !atomic_write {
            // SAFETY: the caller vouches for the objects.
            return created(unsafe { (self.verbs.ibv_create_qp)(pd.as_ptr(), init) }, subject);
        }
        let create = self.extensions().create_qp_ex;
        let create = create.ok_or(Error::new(Status::NotSupported, "atomic writes"))?;
        let mut extended = ibv_qp_init_attr_ex {
            qp_context: init.qp_context,
            send_cq: init.send_cq,
            recv_cq: init.recv_cq,
            srq: init.srq,
            cap: init.cap,
            qp_type: init.qp_type,
            sq_sig_all: init.sq_sig_all,
            comp_mask: IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            pd: pd.as_ptr(),
            // Every other operation goes through `post_send`, which needs no flag.
            send_ops_flags: IBV_QP_EX_WITH_ATOMIC_WRITE,
            ..Default::default()
        };
        // SAFETY: the context is open, and the caller vouches for the objects.
        let qp = created(unsafe { create(self.as_ptr(), &mut extended) }, subject)?;
        init.cap = extended.cap;
        Ok(qp)
    }

    /// # Safety
    ///
    /// The QP is alive.
    pub(super) unsafe fn modify_qp(&self, qp: NonNull<ibv_qp>, change: &QpAttr) -> Result<()> {
        // Core has checked the current state, and many drivers refuse to be told it.
        let mask = change.mask().difference(QpMask::CURRENT_STATE);
        let path = |field, path| match mask.contains(field) {
            true => self.ah_attr(path),
            false => Ok(ibv_ah_attr::default()),
        };
        let mut attr = ibv_qp_attr {
            qp_state: change.state().code().into(),
            path_mtu: change.path_mtu().map_or(0, |mtu| mtu.code().into()),
            path_mig_state: change.migration_state().code().into(),
            qkey: change.qkey().get(),
            rq_psn: change.recv_psn().get(),
            sq_psn: change.send_psn().get(),
            dest_qp_num: change.destination_qpn().get(),
            qp_access_flags: change.access().bits(),
            cap: qp_cap(change.sizes()),
            ah_attr: path(QpMask::PATH, change.path())?,
            alt_ah_attr: path(QpMask::ALTERNATE_PATH, change.alternate_path())?,
            pkey_index: change.pkey_index(),
            alt_pkey_index: change.alternate_pkey_index(),
            en_sqd_async_notify: change.notify_drained().into(),
            // Drivers round this up to a power of two, which is more than the peer will answer.
            max_rd_atomic: change.initiator_depth().checked_ilog2().map_or(0, |log| 1 << log),
            max_dest_rd_atomic: change.responder_resources(),
            min_rnr_timer: change.rnr_delay().get(),
            port_num: change.port().get(),
            timeout: change.ack_timeout().get(),
            retry_cnt: change.retry_count(),
            rnr_retry: change.rnr_retry(),
            alt_port_num: change.alternate_path().port().get(),
            alt_timeout: change.alternate_ack_timeout().get(),
            ..Default::default()
        };
        // SAFETY: the caller vouches for the QP.
        let result = unsafe { (self.verbs.ibv_modify_qp)(qp.as_ptr(), &mut attr, mask.bits()) };
        match result {
            // On RoCE, Linux looks the peer's link address up here.
            libc::ETIMEDOUT | libc::ENETUNREACH if mask.contains(QpMask::PATH) => {
                check(libc::EHOSTUNREACH, "the path's destination")
            }
            _ => check(result, "Linux refused the QP's change"),
        }
    }

    pub(super) fn ah_attr(&self, path: AddressVector) -> Result<ibv_ah_attr> {
        let sgid_index = match path.is_global() {
            true => self.gid_index(path.port(), path.grh().source())?,
            false => 0,
        };
        Ok(ibv_ah_attr::new(&path, sgid_index))
    }

    /// A path of Linux's, with its source by value.
    pub(super) fn address_vector(&self, c: &ibv_ah_attr) -> Result<AddressVector> {
        let (port, is_global) = (Port::new(c.port_num), c.is_global != 0);
        let source =
            if is_global { self.query_gid(port, c.grh.sgid_index.into())? } else { Gid::ZERO };
        let grh = Grh::new(source, gid(c.grh.dgid))
            .with_flow_label(c.grh.flow_label)
            .with_hop_limit(c.grh.hop_limit)
            .with_traffic_class(c.grh.traffic_class);
        Ok(AddressVector::ZERO
            .with_grh(grh)
            .with_destination_lid(Lid::new(c.dlid))
            .with_global(is_global)
            .with_service_level(c.sl)
            .with_source_path_bits(c.src_path_bits)
            .with_static_rate(c.static_rate)
            .with_port(port))
    }

    /// `set`, which is what the QP was told, with the fields that move by themselves brought up to
    /// date. The driver's own account of the others is rounded, and names GIDs by stale indices.
    ///
    /// # Safety
    ///
    /// The QP is alive.
    pub(super) unsafe fn query_qp(&self, qp: NonNull<ibv_qp>, set: &QpAttr) -> Result<QpAttr> {
        let moving = QpMask::STATE | QpMask::SEND_PSN | QpMask::RECV_PSN | QpMask::MIGRATION_STATE;
        let (mut c, mut init) = (ibv_qp_attr::default(), ibv_qp_init_attr::default());
        let mask: c_uint = moving.bits();
        // SAFETY: the caller vouches for the QP.
        check(unsafe { (self.verbs.ibv_query_qp)(qp.as_ptr(), &mut c, mask, &mut init) }, "qp")?;
        let now = QpAttr::to(QpState::from_code(code(c.qp_state)))
            .with_send_psn(Psn::new(c.sq_psn))
            .with_recv_psn(Psn::new(c.rq_psn))
            .with_migration_state(MigrationState::from_code(code(c.path_mig_state)));
        let mut attr = set.with_draining(now.state() == QpState::Sqd && c.sq_draining != 0);
        attr.apply(&now.with_mask(moving & (set.mask() | QpMask::STATE)));
        Ok(attr)
    }
}
