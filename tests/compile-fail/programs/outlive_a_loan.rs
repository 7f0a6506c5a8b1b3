use bareverbs::{Device, Exposed, Frozen, Provider, Qp, QpAttr, QpState, Request, Shared};

pub fn keep_a_word_while_revoking(device: &mut Device, exposed: Exposed) -> bool {
    let word = exposed.atomic_u32(0);
    let _ = device.revoke(exposed);
    word.is_ok()
}

pub fn keep_a_slice_while_thawing(device: &mut Device, frozen: Frozen) -> u8 {
    let bytes: &[u8] = &frozen;
    let _ = device.thaw(frozen);
    bytes[0]
}

pub fn keep_a_slice_while_replacing(device: &mut Device, mut frozen: Frozen) -> u8 {
    let bytes: &[u8] = &frozen;
    let _ = device.replace_memory(&mut frozen, vec![0]);
    bytes[0]
}

pub fn reset_during_a_batch(device: &mut Device, qp: Qp) {
    let mut batch = device.batch(qp).unwrap();
    let _ = device.modify_qp(qp, &QpAttr::to(QpState::Reset));
    let _ = batch.post_send(Request::send(()));
}

pub fn keep_the_device_outside_its_lock<P: Provider>(shared: &Shared<P>) {
    let _ = shared.with(|device| device);
}

fn main() {}
