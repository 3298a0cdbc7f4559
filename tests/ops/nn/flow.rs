//! Rectified flows.

use crate::harness::*;

cases! {
    on both_modes(), rounded Throughout;
    state_and_velocity: |noise, data| {
        let (state, velocity) = noise.flow_match(&data, &vector(noise.device(), &[0.0, 0.999, 0.3])?)?;
        Tensor::concat(&[state, velocity], 0)
    };
    euler: |x, velocity, dt| x.euler_step(&velocity, &dt);
    timesteps: |t| t.cast::<f32>()?.timestep_embedding::<T>(9);
}

#[test]
fn bad_arguments_are_refused() {
    let x = ones([2, 3]);
    refused!(x.flow_match(&ones([3]), &ones([2])), Shape, "flow_match");
    refused!(x.flow_match(&x, &ones([3])), Shape, "flow_match");
    refused!(x.euler_step(&ones([3]), 0.1), Shape, "euler_step");
    refused!(x.euler_step(&x, ones([4, 1, 1])), Shape, "euler_step");
    refused!(x.timestep_embedding::<f32>(3), Argument, "timestep_embedding");
}
