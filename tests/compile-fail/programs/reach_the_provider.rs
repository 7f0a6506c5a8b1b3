use bareverbs::Device;
use bareverbs_hal::Link;
use bareverbs_roce::Adapter;

pub fn by_field(device: &mut Device<Adapter<impl Link>>) {
    let _ = &mut device.provider;
}

pub fn through_the_view(device: &mut Device<Adapter<impl Link>>) {
    let _ = device.view().0;
}

fn main() {}
