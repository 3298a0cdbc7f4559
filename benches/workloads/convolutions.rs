//! Convolutions in bf16, channels last.

use vulkern::{ConvOptions, Device, Result, bf16};

use crate::workload::{Setup, Workload, check, dot, host, last, on_device, random, sized};

pub const WORKLOADS: &[(&str, Setup)] =
    &[("conv2d", |device| conv(device, false)), ("depthwise", |device| conv(device, true))];

fn conv(device: &Device, depthwise: bool) -> Result<Workload> {
    let [batch, channels, side] = sized(device, [64, 128, 56], [2, 16, 12]);
    let (groups, seen) = if depthwise { (channels, 1) } else { (1, channels) };
    let x = random::<bf16>(device, 1, [batch, side, side, channels])?.permute([0, 3, 1, 2])?;
    let weight = random::<bf16>(device, 2, [channels, 3, 3, seen])?.permute([0, 3, 1, 2])?;
    let options = ConvOptions::default().padding(1).groups(groups);

    // The last pixel's window has two rows and two columns inside the image.
    let corner = host(&last(&x, 0)?.slice(2, -2.., 1)?.slice(3, -2.., 1)?)?;
    let filters = host(&weight.slice(2, ..2, 1)?.slice(3, ..2, 1)?)?;
    let expected = filters.chunks(4 * seen).zip(corner.chunks(4 * seen).cycle()).map(|(filter, x)| dot(filter, x));
    check(&host(&last(&last(&last(&x.conv2d(&weight, None, options)?, 0)?, 2)?, 3)?)?, expected, 4e-3);
    Ok(on_device(device, move || x.conv2d(&weight, None, options)))
}
