use bareverbs::{Buffer, Device, Error, Qp};

pub fn receive(device: &mut Device, qp: Qp, buffer: Buffer) -> Result<(), Error> {
    device.post_recv(qp, buffer, 0)?;
    Ok(())
}

fn main() {}
