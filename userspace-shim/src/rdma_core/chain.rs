//! Lists of requests, linked as libibverbs wants them so that one call rings one doorbell.

use std::collections::TryReserveError;
use std::ptr;
use std::rc::Rc;

use bareverbs::QpSizes;
use bareverbs::raw::{Payload, RecvRequest, SendRequest, Sge};

use super::datagrams::AddressHandle;
use super::ffi::{ibv_recv_wr, ibv_send_wr};
use super::work::{inline_segment, recv_wr, send_wr};

/// A request that can point to another.
pub(super) trait Linked: Sized {
    fn set_next(&mut self, next: *mut Self);
}

impl Linked for ibv_send_wr {
    #[inline]
    fn set_next(&mut self, next: *mut Self) {
        self.next = next;
    }
}

impl Linked for ibv_recv_wr {
    #[inline]
    fn set_next(&mut self, next: *mut Self) {
        self.next = next;
    }
}

/// Makes each request point to the one after it.
#[inline]
pub(super) fn link<W: Linked>(requests: &mut [W]) -> *mut W {
    let (first, len) = (requests.as_mut_ptr(), requests.len());
    for index in 0..len {
        let next = if index + 1 < len { first.wrapping_add(index + 1) } else { ptr::null_mut() };
        // SAFETY: `index` is within the slice.
        unsafe { (*first.add(index)).set_next(next) };
    }
    first
}

/// Room for one list, as long as the deepest queue. It is reserved as QPs are created, so posting
/// never allocates, and pages that no list reaches are never touched.
#[derive(Default)]
pub(super) struct Chain {
    pub(super) sends: Vec<ibv_send_wr>,
    recvs: Vec<ibv_recv_wr>,
    /// If the sends are datagrams, the address handle of each.
    pub(super) handles: Vec<Rc<AddressHandle>>,
    /// Copies of what the sends point to, since a staged request outlives its caller's. These two
    /// never grow while there are sends.
    segments: Vec<Sge>,
    inline: Vec<u8>,
}

impl Chain {
    /// The chain must be empty.
    pub(super) fn reserve(&mut self, sizes: QpSizes) -> Result<(), TryReserveError> {
        let depth = sizes.send_depth().max(1) as usize;
        self.sends.try_reserve_exact(depth)?;
        self.handles.try_reserve_exact(self.sends.capacity())?;
        self.reserve_recvs(sizes.recv_depth())?;
        self.segments
            .try_reserve_exact(depth.saturating_mul(sizes.send_segments().max(1) as usize))?;
        self.inline.try_reserve_exact(depth.saturating_mul(sizes.max_inline() as usize))
    }

    pub(super) fn reserve_recvs(&mut self, depth: u32) -> Result<(), TryReserveError> {
        self.recvs.clear();
        self.recvs.try_reserve_exact(depth.max(1) as usize)
    }

    /// Adds a send, unless there is no room.
    #[inline]
    pub(super) fn push(&mut self, request: &SendRequest<'_>) -> Option<&mut ibv_send_wr> {
        let list = match request.payload() {
            _ if self.sends.len() == self.sends.capacity() => return None,
            Payload::Segments(list) => append(&mut self.segments, list)?,
            Payload::Inline(bytes) => {
                let segment = inline_segment(append(&mut self.inline, bytes)?);
                append(&mut self.segments, &[segment])?
            }
        };
        self.sends.push(send_wr(request, list));
        self.sends.last_mut()
    }

    /// Links as many of `requests` as there is room for, and says how many.
    pub(super) fn link_recvs(&mut self, requests: &[RecvRequest<'_>]) -> (*mut ibv_recv_wr, usize) {
        self.recvs.clear();
        self.recvs.extend(requests.iter().take(self.recvs.capacity()).map(recv_wr));
        (link(&mut self.recvs), self.recvs.len())
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.sends.clear();
        self.handles.clear();
        self.segments.clear();
        self.inline.clear();
    }
}

/// Copies `items` to the end of `store` if that moves nothing, and lends the copy.
#[inline]
fn append<'a, T: Copy>(store: &'a mut Vec<T>, items: &[T]) -> Option<&'a [T]> {
    let start = store.len();
    if items.len() > store.capacity() - start {
        return None;
    }
    store.extend_from_slice(items);
    store.get(start..)
}

#[cfg(test)]
mod tests {
    use bareverbs::raw::Operation;

    use super::*;

    #[test]
    fn a_chain_holds_a_full_queue_and_its_own_copy_of_inline_bytes() {
        let mut chain = Chain::default();
        chain.reserve(QpSizes::new(3, 0).with_max_inline(2)).unwrap();
        let pushed = [1, 2, 3, 4].map(|n| {
            let bytes = [n, n];
            chain.push(&SendRequest::new(0, Operation::Send, Payload::Inline(&bytes))).is_some()
        });
        assert_eq!(pushed, [true, true, true, false]);

        let (mut wr, mut seen) = (link(&mut chain.sends), Vec::<u8>::new());
        // SAFETY: this walks the list as a driver would, while the chain is alive.
        unsafe {
            while let Some(request) = wr.as_ref() {
                let segment = request.sg_list.read();
                let bytes = ptr::with_exposed_provenance(segment.addr.try_into().unwrap());
                seen.extend(std::slice::from_raw_parts::<u8>(bytes, segment.length as usize));
                wr = request.next;
            }
        }
        assert_eq!(seen, [1, 1, 2, 2, 3, 3]);
    }
}
