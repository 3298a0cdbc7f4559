//! The fixtures that tool/reference writes, read without vulkern's own reader, and ways to compare with them.

use safetensors::SafeTensors;
use vulkern::{AnyTensor, Device, Element, Float, Result, StateDict, Tensor, bf16, f16};

pub struct Reference(Vec<u8>);

impl Reference {
    pub fn open(name: &str) -> Self {
        Self(std::fs::read(crate::common::fixture(&format!("runtime/{name}.safetensors"))).unwrap())
    }

    fn entry<T: bytemuck::Pod>(&self, name: &str) -> (Vec<T>, Vec<usize>) {
        let view = SafeTensors::deserialize(&self.0).unwrap().tensor(name).unwrap();
        (view.data().chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(), view.shape().to_vec())
    }

    /// The names that start with `prefix`, without it, in order.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let file = SafeTensors::deserialize(&self.0).unwrap();
        let mut names: Vec<_> =
            file.names().iter().filter_map(|name| name.strip_prefix(prefix)).map(String::from).collect();
        names.sort();
        names
    }

    pub fn floats(&self, name: &str) -> Vec<f32> {
        self.entry(name).0
    }

    /// A tensor of a 4-byte type as it is stored.
    pub fn stored<T: Element + bytemuck::Pod>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        let (values, shape) = self.entry(name);
        Tensor::from_slice(device, &values, shape)
    }

    pub fn tensor<T: Float>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        self.stored::<f32>(device, name)?.cast()
    }
}

/// The elements of a tensor of floats or of words.
pub fn values(tensor: &AnyTensor) -> Result<Vec<f64>> {
    fn read<T: Element + Into<f64>>(tensor: &AnyTensor) -> Option<Result<Vec<f64>>> {
        Some(tensor.downcast::<T>()?.to_vec().map(|values| values.into_iter().map(Into::into).collect()))
    }
    [read::<f32>, read::<f16>, read::<bf16>, read::<u32>].iter().find_map(|read| read(tensor)).unwrap()
}

/// Equal for two states exactly when all their bits are.
pub fn bits(state: &StateDict) -> Result<Vec<(String, Vec<u64>)>> {
    state.iter().map(|(name, x)| Ok((name.clone(), values(x)?.into_iter().map(f64::to_bits).collect()))).collect()
}

/// No element may be further off than `tolerance` times the largest expected one.
#[track_caller]
pub fn assert_close(what: &str, got: &[f64], expected: &[f32], tolerance: f64) {
    assert_eq!(got.len(), expected.len(), "{what}");
    let bound = tolerance * f64::from(expected.iter().fold(0f32, |most, value| most.max(value.abs())));
    for (at, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - f64::from(expected)).abs() <= bound, "{what}[{at}] is {got}, not {expected} ± {bound}");
    }
}
