//! Answers to echo requests (RFC 792 and RFC 4443), so that a board can be pinged.

use super::datagram::Message;
use super::frame::{Frame, Path, Purpose};
use crate::Ignored;
use crate::ip::is_host;
use crate::wire::VlanTag;

pub(crate) const REQUEST_V4: u8 = 8;
pub(crate) const REQUEST_V6: u8 = 128;
const REPLY_V4: u8 = 0;
const REPLY_V6: u8 = 129;

/// Writes the answer to `request` into `room`, and gives its length.
pub(crate) fn answer(back: &Path, request: Message<'_>, room: &mut [u8]) -> Result<usize, Ignored> {
    if !is_host(back.to.ip) || back.to.mac.is_multicast() {
        return Err(Ignored::Malformed);
    }
    let kind = if back.to.ip.is_ipv4() { REPLY_V4 } else { REPLY_V6 };
    let headers = Frame::headers(back, Purpose::Echo, Message { kind, ..request });
    let len = headers.bytes().len().saturating_add(request.body.len());
    // The limit is on the IP packet, so an untagged one gets no use of the room for a tag.
    let unused = if back.vlan.is_some() { 0 } else { size_of::<VlanTag>() };
    let fits = len.saturating_add(unused) <= room.len();
    let frame = room.get_mut(..len).filter(|_| fits);
    let (head, body) = frame
        .and_then(|frame| frame.split_at_mut_checked(headers.bytes().len()))
        .ok_or(Ignored::NoRoom)?;
    head.copy_from_slice(headers.bytes());
    body.copy_from_slice(request.body);
    Ok(len)
}
