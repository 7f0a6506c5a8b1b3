//! Requests and completions, to and from libibverbs.

use std::ffi::{c_int, c_uint};
use std::mem::MaybeUninit;
use std::ptr;

use bareverbs::raw::{Operation, Payload, RecvRequest, SendRequest, Sge};
use bareverbs::{
    CompletionFlags, Lid, Opcode, Qkey, Qpn, RemoteAddr, Rkey, Status, WorkCompletion,
};

use super::context::code;
use super::datagrams::AddressHandle;
use super::ffi::*;
use super::sent::sent;

/// Core allows a request 32 segments and 2 GiB, so neither count is cut short.
#[inline]
#[allow(clippy::cast_possible_truncation)]
pub(super) fn segments(list: &[Sge]) -> (*mut ibv_sge, c_int) {
    const { assert!(size_of::<Sge>() == size_of::<ibv_sge>()) };
    (list.as_ptr().cast_mut().cast(), list.len() as c_int)
}

/// The segment through which a driver copies inline bytes.
#[inline]
#[allow(clippy::cast_possible_truncation)]
pub(super) fn inline_segment(bytes: &[u8]) -> Sge {
    Sge::new(bytes.as_ptr().expose_provenance() as u64, bytes.len() as u32, bareverbs::Lkey::new(0))
}

/// `request`, with `list` in place of its payload. A datagram still needs its [`datagram`] target.
#[inline]
pub(super) fn send_wr(request: &SendRequest<'_>, list: &[Sge]) -> ibv_send_wr {
    let immediate = request.immediate();
    let mut imm_data = immediate.unwrap_or(0).to_be();
    let either = |plain, with| if immediate.is_some() { with } else { plain };
    let (opcode, wr) = match request.operation() {
        Operation::Send | Operation::SendTo(_) => {
            (either(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM), ibv_wr_target::default())
        }
        Operation::SendInvalidate(key) => {
            // The key takes the immediate data's place, in host order.
            imm_data = key.get();
            (IBV_WR_SEND_WITH_INV, ibv_wr_target::default())
        }
        Operation::Write(at) => (either(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM), rdma(at)),
        Operation::Read(at) => (IBV_WR_RDMA_READ, rdma(at)),
        Operation::CompareSwap { at, expected, new } => {
            (IBV_WR_ATOMIC_CMP_AND_SWP, atomic(at, expected, new))
        }
        Operation::FetchAdd { at, add } => (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(at, add, 0)),
        // No driver has this opcode: unless the caller replaces it, the request is refused or fails.
        _ => (c_uint::MAX, ibv_wr_target::default()),
    };
    let inline = if matches!(request.payload(), Payload::Inline(_)) { IBV_SEND_INLINE } else { 0 };
    let (sg_list, num_sge) = segments(list);
    ibv_send_wr {
        wr_id: request.wr_id(),
        next: ptr::null_mut(),
        sg_list,
        num_sge,
        opcode,
        send_flags: c_uint::from(request.flags().bits()) | inline,
        imm_data,
        wr,
        qp_type: MaybeUninit::uninit(),
        bind_mw: MaybeUninit::uninit(),
    }
}

#[inline]
fn rdma(at: RemoteAddr) -> ibv_wr_target {
    ibv_wr_target { rdma: ibv_wr_rdma { remote_addr: at.address(), rkey: at.rkey().get() } }
}

#[inline]
fn atomic(at: RemoteAddr, compare_add: u64, swap: u64) -> ibv_wr_target {
    let (remote_addr, rkey) = (at.address(), at.rkey().get());
    ibv_wr_target { atomic: ibv_wr_atomic { remote_addr, compare_add, swap, rkey } }
}

#[inline]
pub(super) fn datagram(ah: &AddressHandle, qpn: Qpn, qkey: Qkey) -> ibv_wr_target {
    let (remote_qpn, remote_qkey) = (qpn.get(), qkey.get());
    ibv_wr_target { ud: ibv_wr_ud { ah: ah.as_ptr(), remote_qpn, remote_qkey } }
}

#[inline]
pub(super) fn recv_wr(request: &RecvRequest<'_>) -> ibv_recv_wr {
    let (sg_list, num_sge) = segments(request.segments());
    ibv_recv_wr { wr_id: request.wr_id(), next: ptr::null_mut(), sg_list, num_sge }
}

#[inline(always)]
pub(super) fn completion(c: &ibv_wc, qp_context: u64) -> WorkCompletion {
    let mut done = WorkCompletion::ZERO;
    if sent(&mut done, c).is_some() {
        return done.with_qp_context(qp_context);
    }
    let done = done.with_wr_id(c.wr_id).with_qpn(Qpn::new(c.qp_num)).with_qp_context(qp_context);
    if c.status != 0 {
        return done
            .with_status(Status::from_wc_status(c.status))
            .with_vendor_code(c.vendor_err.into());
    }
    let flags = CompletionFlags::from_bits_truncate((c.wc_flags & 0xffff) as u16);
    let has_immediate = flags.contains(CompletionFlags::IMMEDIATE);
    let has_key = flags.contains(CompletionFlags::INVALIDATED);
    done.with_opcode(Opcode::from_code(code(c.opcode)))
        .with_byte_len(c.byte_len)
        .with_flags(flags)
        .with_immediate(if has_immediate { u32::from_be(c.imm_data) } else { 0 })
        .with_invalidated(Rkey::new(if has_key { c.imm_data } else { 0 }))
        .with_source_qpn(Qpn::new(c.src_qp))
        .with_pkey_index(c.pkey_index)
        .with_source_lid(Lid::new(c.slid))
        .with_service_level(c.sl)
        .with_destination_path_bits(c.dlid_path_bits)
}

#[cfg(test)]
mod tests {
    use bareverbs::Lkey;

    use super::*;

    #[test]
    fn immediate_data_is_in_network_order_for_the_driver() {
        let request = SendRequest::new(0, Operation::Send, Payload::Segments(&[]));
        let wr = send_wr(&request.with_immediate(Some(0x0102_0304)), &[]);
        assert_eq!((wr.opcode, wr.imm_data.to_ne_bytes()), (IBV_WR_SEND_WITH_IMM, [1, 2, 3, 4]));

        let imm_data = u32::from_ne_bytes([1, 2, 3, 4]);
        let wc = ibv_wc { opcode: 128, imm_data, wc_flags: 2, ..Default::default() };
        assert_eq!(completion(&wc, 0).immediate(), 0x0102_0304);
    }

    #[test]
    fn a_driver_reads_our_segments_as_its_own() {
        let list = [Sge::new(1, 2, Lkey::new(3))];
        // SAFETY: the list has one segment.
        let c = unsafe { segments(&list).0.read() };
        assert_eq!((c.addr, c.length, c.lkey), (1, 2, 3));
    }
}
