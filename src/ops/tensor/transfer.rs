//! Moving elements between the host and a tensor.

use crate::runtime::Verdict;
use crate::tensor::Layout;
use crate::{Device, Element, Error, Index, Result, Tensor};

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
    /// As [`copy_from`](Self::copy_from), [`Error::Shape`] unless `data` has as many elements, and [`Error::Capture`]
    /// inside a capture that has not made this tensor.
    pub fn write(&self, data: &[T]) -> Result<()> {
        expect_len("write", data, self.layout())?;
        self.expect_writable("write")?;
        self.storage().expect_writable_by_host("write")?;
        match self.is_contiguous() {
            true => self.storage().upload("write", self.layout().offset, bytemuck::cast_slice(data)),
            false => self.assign("write", &Self::from_slice(self.device(), data, self.shape())?),
        }
    }

    /// The elements in row-major order. It waits for the work that writes them; [`start_read`](Self::start_read) does not.
    ///
    /// # Errors
    /// A fault that the elements depend on, such as [`Error::Index`], and [`Error::OutOfHostMemory`].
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

    /// This tensor if it is on `device`, and otherwise a copy there. The copy goes through the host, so it waits.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        let y = Self::from_slice(device, &self.read("to_device")?, self.shape())?;
        let home = self.device().clone();
        Ok(y.with_higher_gradient("to_device", [Some(self)], move |dy, _, _| Ok([Some(dy.to_device(&home)?)])))
    }

    pub(crate) fn read(&self, op: &'static str) -> Result<Vec<T>> {
        self.read_judging(op, Verdict::report)
    }

    pub(super) fn read_judging(&self, op: &'static str, judge: fn(Verdict) -> Result<()>) -> Result<Vec<T>> {
        if self.gathers_on_host()? {
            return self.start_read_as(op)?.elements(judge);
        }
        let dense = self.untracked_contiguous(op)?;
        T::read(op, dense.numel(), |bytes| judge(dense.storage().download(op, dense.layout().offset, bytes)?))
    }
}

impl<I: Index> Tensor<I> {
    /// As [`from_slice`](Self::from_slice), for the 64-bit labels and ids that other libraries store.
    ///
    /// # Errors
    /// [`Error::Argument`] for a value that the element type does not hold.
    pub fn from_i64(device: &Device, data: &[i64], shape: impl AsRef<[usize]>) -> Result<Self> {
        expect_len("from_i64", data, &Layout::contiguous("from_i64", shape.as_ref())?)?;
        Self::from_slice(device, &narrowed("from_i64", data)?, shape)
    }

    /// As [`write`](Self::write), converting as [`from_i64`](Self::from_i64) does. After an error nothing has changed.
    pub fn write_i64(&self, data: &[i64]) -> Result<()> {
        expect_len("write_i64", data, self.layout())?;
        self.expect_writable("write_i64")?;
        self.write(&narrowed("write_i64", data)?)
    }
}

fn narrowed<I: Index>(op: &'static str, data: &[i64]) -> Result<Vec<I>> {
    let narrow = |(at, &value): (usize, &i64)| match I::exactly(value) {
        Some(value) => Ok(value),
        None => {
            Err(Error::argument(op, "data", format_args!("values of {}", I::DTYPE), format_args!("{value} at {at}")))
        }
    };
    data.iter().enumerate().map(narrow).collect()
}

fn expect_len<T>(op: &'static str, data: &[T], layout: &Layout) -> Result<()> {
    let expected = || format!("the {} elements of shape {:?}", layout.numel(), layout.shape());
    if data.len() == layout.numel() { Ok(()) } else { Err(Error::shape(op, "data", expected(), &[data.len()])) }
}
