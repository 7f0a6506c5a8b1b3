//! The short way to check the commonest requests, which a provider can take as it translates them.

use core::marker::PhantomData;

use crate::operation::Operation;
use crate::request::{MAX_MESSAGE, SendRequest, Sge};

/// Picks out the *plain* requests that a QP can take: sends, writes and reads with one segment and no
/// immediate data. See [`DataPath::post_plain`](crate::provider::DataPath::post_plain).
#[derive(Clone, Copy, Debug)]
pub struct Gate<'a> {
    pub(crate) may_read: bool,
    /// It holds only for the post that it was made for.
    pub(crate) post: PhantomData<&'a ()>,
}

impl Gate<'_> {
    /// Gives `then` the request's operation and segment, if it is plain and passes every check. If
    /// `then` is inlined, it is compiled once for each operation.
    #[inline(always)]
    pub fn pass<'a, R>(
        self,
        request: &SendRequest<'a>,
        then: impl FnOnce(&Operation, &'a Sge) -> R,
    ) -> Option<R> {
        request.if_plain(
            #[inline(always)]
            |operation, segment| {
                let is_allowed = !operation.fetches() || self.may_read;
                if is_allowed && segment.byte_len() <= MAX_MESSAGE {
                    Some(then(operation, segment))
                } else {
                    None
                }
            },
        )
    }
}
