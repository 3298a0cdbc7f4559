//! One GPU for wgpu and vulkern.

use vulkern::interop::{Wgpu, wgpu};
use vulkern::{Mode, Result, Tensor};

use crate::common::options;
use crate::process::{example, fails, succeeds};
use crate::{fast, refused, vector};

fn open() -> Result<Wgpu> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // wgpu would take the validation layer's messages for its own log.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let adapter = pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default())).unwrap();
    Wgpu::new(&adapter, &Default::default(), options(Mode::Audit))
}

fn copy(gpu: &Wgpu, from: &Tensor<i32>, to: &Tensor<i32>) -> Result<()> {
    let (from, to) = (gpu.buffer(from)?, gpu.buffer(to)?);
    let mut encoder = gpu.device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(
        &from.buffer,
        from.range.start,
        &to.buffer,
        to.range.start,
        from.range.end - from.range.start,
    );
    gpu.submit([encoder.finish()]).map(drop)
}

#[test]
fn the_two_sides_take_turns_and_either_can_be_dropped_first() -> Result<()> {
    for wgpu_first in [true, false] {
        let gpu = open()?;
        let (x, y) = (vector(&gpu.vulkern, &[1, 2, 3, 4])?, Tensor::zeros(&gpu.vulkern, [4])?);
        for _ in 0..3 {
            copy(&gpu, &x.mul(2)?, &y)?;
            x.copy_from(&y.add(1)?)?;
        }
        refused(gpu.buffer(&vector(fast(), &[1])?), &["buffer", "device"]);
        if wgpu_first {
            drop(gpu);
            assert_eq!(x.neg()?.to_vec()?, [-15, -23, -31, -39]);
            continue;
        }
        let (shared, device, queue) = (gpu.buffer(&x)?, gpu.device.clone(), gpu.queue.clone());
        gpu.submit([])?;
        drop((gpu, x, y));
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let host =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&shared.buffer, 0, &host, 0, 16);
        queue.submit([encoder.finish()]);
        host.map_async(wgpu::MapMode::Read, .., |mapped| mapped.unwrap());
        device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        assert_eq!(bytemuck::cast_slice::<u8, i32>(&host.get_mapped_range(..).unwrap()), [15, 23, 31, 39]);
    }
    Ok(())
}

#[test]
fn fit_photo_draws_frames_that_near_the_photo() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["photo.png", "sheet.png"].map(|name| folder.path().join(name));
    let colour = |x: u32, y: u32| image::Rgb([10 * x as u8, 15 * y as u8, if x < 12 { 30 } else { 220 }]);
    image::RgbImage::from_fn(24, 16, colour).save(&input).unwrap();
    succeeds(example("fit_photo").arg(&input).args(["--size", "24", "--steps", "60", "--output"]).arg(&output));
    let sheet = image::open(&output).unwrap().into_rgb8();
    let error = |column: u32, row: u32| {
        let (left, top) = (column * sheet.width() / 4, row * sheet.height() / 3);
        let pixel =
            |at: u32| sheet.get_pixel(left + at % 24, top + at / 24).0.into_iter().zip(colour(at % 24, at / 24).0);
        (0..24 * 16).flat_map(pixel).map(|(got, expected)| f64::from(got.abs_diff(expected))).sum::<f64>()
            / (24.0 * 16.0 * 3.0)
    };
    let [first, last, photo] = [error(0, 0), error(2, 2), error(3, 2)];
    assert!(last < first / 4.0 && photo < 1.0, "{first} {last} {photo}");
    fails(example("fit_photo").arg(folder.path().join("missing.png")), "missing.png");
}
