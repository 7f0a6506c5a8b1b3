use bareverbs::{Buffer, Device, Qp, Request};

pub fn write_after_send(device: &mut Device, qp: Qp, mut buffer: Buffer) {
    let _ = device.post_send(qp, Request::send(buffer));
    buffer.reset_range();
}

pub fn keep_a_slice_of_a_receive(device: &mut Device, qp: Qp, buffer: Buffer) -> u8 {
    let bytes: &[u8] = &buffer;
    let _ = device.post_recv(qp, buffer, 0);
    bytes[0]
}

fn main() {}
