use bareverbs::{Device, Lane, Qp, Request};

pub fn clone(lane: Lane) -> [Lane; 2] {
    [lane.clone(), lane]
}

pub fn poll_what_another_thread_may_have(lane: &Lane) {
    let _ = lane.poll_cq();
}

pub fn poll_after_attaching(device: &mut Device, mut lane: Lane) {
    let _ = device.attach_lane(lane);
    let _ = lane.poll_cq();
}

pub fn attach_during_a_batch(device: &mut Device, mut lane: Lane, qp: Qp) {
    let mut batch = lane.batch(qp).unwrap();
    let _ = device.attach_lane(lane);
    let _ = batch.post_send(Request::send(()));
}

pub fn post_raw_without_unsafe(mut lane: Lane, qp: Qp) {
    let _ = lane.raw().post_send(qp, &[]);
}

fn main() {}
