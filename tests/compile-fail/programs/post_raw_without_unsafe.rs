use bareverbs::{Device, Qp};

pub fn send(device: &mut Device, qp: Qp) {
    let _ = device.raw().post_send(qp, &[]);
}

pub fn receive(device: &mut Device, qp: Qp) {
    let _ = device.raw().post_recv(qp, &[]);
}

fn main() {}
