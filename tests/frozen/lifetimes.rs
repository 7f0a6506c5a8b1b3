//! What borrows for long serves where a shorter borrow is asked for. A private field could end that.

use bareverbs::mad::{CmMessage, Dump};
use bareverbs::provider::{ConnectionRequest, Location, Progress};
use bareverbs::raw::{Mapping, Payload, RecvRequest, SendRequest};
use bareverbs::{ConnectParams, DeviceSelector, Inline, Refused, Request};

type Borrowers<'a> = (
    (ConnectParams<'a>, DeviceSelector<'a>, Request<Inline<'a>>, Refused<Inline<'a>>),
    (Mapping<'a>, Payload<'a>, RecvRequest<'a>, SendRequest<'a>),
    (CmMessage<'a>, Dump<'a>, ConnectionRequest<'a>, Location<'a>, Progress<'a>),
);

fn shorten<'a>(long: Borrowers<'static>) -> Borrowers<'a> {
    long
}
