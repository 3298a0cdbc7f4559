use vulkern::{Device, Result, Tensor, optim};

mod kernels {
    vulkern::include_kernels!();
}

fn run(x: &Tensor<f32>, dy: Option<&Tensor<f32>>) -> Result<Tensor<f32>> {
    let y = Tensor::empty(x.device(), x.shape())?;
    kernels::Softsign { x: &x.contiguous()?, dy, y: &y, count: x.numel() }.launch()?;
    Ok(y)
}

fn softsign(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    let saved = x.save();
    let rule = move |dy: Tensor<f32>, _| Ok([Some(run(saved.get("softsign")?, Some(&dy.contiguous()?))?)]);
    Ok(run(x, None)?.with_backward("softsign", [x], rule))
}

fn main() -> Result<()> {
    let device = Device::new()?;
    let w = Tensor::<f32>::zeros(&device, [3])?.requires_grad();
    let target = Tensor::from_slice(&device, &[0.5f32, -0.5, 0.2], [3])?;
    let mut sgd = optim::Sgd::new([&w], optim::SgdOptions::default().lr(0.9))?;
    let step = device.capture(|| sgd.step(&softsign(&w)?.sub(&target)?.square()?.sum(..)?.backward()?))?;
    (0..200).try_for_each(|_| step.replay())?;
    println!("softsign({:.3?}) = {target}", w.to_vec()?);
    Ok(())
}
