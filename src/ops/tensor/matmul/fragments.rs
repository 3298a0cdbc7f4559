//! Whether the driver lays out fragments as shaders/tensor/fragment_layout.glsl says.

use super::tiles::has_matrices;
use crate::vulkan::MatrixShape;
use crate::{DType, Device, Float, Result, Tensor, kernels};

/// The first call for a type asks the device.
pub fn has_known_layout<T: Float>(device: &Device) -> bool {
    let can_run = device.tuning().probes_fragments
        && has_matrices::<T>(device)
        && device.capabilities().matrix == MatrixShape { m: 16, n: 16, k: 16 }
        && device.info().subgroup_size == 32;
    let probe = || {
        let verdicts = Tensor::<u32>::uninit("matmul", device, [32])?;
        kernels::FragmentProbe { like: &Tensor::<T>::uninit("matmul", device, [0])?, verdicts: &verdicts }
            .launch_as("probe")?;
        Result::<_>::Ok(verdicts.to_vec()? == [1; 32])
    };
    // On a thread of its own, since this one may be capturing.
    let agrees = || std::thread::scope(|scope| matches!(scope.spawn(probe).join(), Ok(Ok(true))));
    can_run && *device.fragment_layouts()[usize::from(T::DTYPE == DType::Bf16)].get_or_init(agrees)
}
