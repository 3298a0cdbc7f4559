//! Moving elements between the host and a tensor.

use crate::tensor::Layout;
use crate::{Device, Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A tensor with the elements of `data`, in row-major order.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `shape` holds exactly that many.
    pub fn from_slice(device: &Device, data: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        expect_len("from_slice", data, &Layout::contiguous("from_slice", shape.as_ref())?)?;
        let tensor = Self::uninit("from_slice", device, shape)?;
        tensor.storage().upload("from_slice", 0, bytemuck::cast_slice(data))?;
        Ok(tensor)
    }

    /// Overwrites the elements in place, in row-major order, after all work so far and without waiting for it.
    ///
    /// # Errors
    /// As [`copy_from`](Self::copy_from), and [`Error::Shape`] unless `data` has as many elements.
    pub fn write(&self, data: &[T]) -> Result<()> {
        expect_len("write", data, self.layout())?;
        self.expect_writable("write")?;
        match self.is_contiguous() {
            true => self.storage().upload("write", self.layout().offset, bytemuck::cast_slice(data)),
            false => self.assign("write", &Self::from_slice(self.device(), data, self.shape())?),
        }
    }

    /// The elements in row-major order. It waits for the device.
    ///
    /// # Errors
    /// The first fault in what this thread has launched since it last waited, such as [`Error::Index`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read("to_vec")
    }

    /// The one element. It waits for the device, and fails as [`to_vec`](Self::to_vec) does.
    pub fn item(&self) -> Result<T> {
        match self.numel() {
            1 => Ok(self.read("item")?[0]),
            _ => Err(Error::shape("item", "input", "one element", self.shape())),
        }
    }

    pub(crate) fn read(&self, op: &'static str) -> Result<Vec<T>> {
        let dense = self.dense(op)?;
        T::read(dense.numel(), |bytes| dense.storage().download(op, dense.layout().offset, bytes))
    }
}

fn expect_len<T>(op: &'static str, data: &[T], layout: &Layout) -> Result<()> {
    let expected = || format!("the {} elements of shape {:?}", layout.numel(), layout.shape());
    if data.len() == layout.numel() { Ok(()) } else { Err(Error::shape(op, "data", expected(), &[data.len()])) }
}
