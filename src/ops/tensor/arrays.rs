//! Copies from and to the arrays of the crate `ndarray`.

use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use crate::{Device, Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A copy of an array or a view of `ndarray`, whatever its strides. It needs the feature `ndarray`.
    ///
    /// ```
    /// use vulkern::{Device, Tensor};
    ///
    /// let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
    /// let x = Tensor::from_ndarray(&Device::new()?, &array.t())?;
    /// assert_eq!(x.sum(1)?.to_ndarray()?, ndarray::array![5, 7, 9].into_dyn());
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    pub fn from_ndarray(device: &Device, array: &ArrayBase<impl Data<Elem = T>, impl Dimension>) -> Result<Self> {
        const OP: &str = "from_ndarray";
        // First, since a broadcast view may be too large for the host too.
        let tensor = Self::uninit(OP, device, array.shape())?;
        let ordered = array.as_standard_layout();
        let values = ordered.as_slice().expect("the standard layout is one slice");
        tensor.storage().upload(OP, 0, bytemuck::cast_slice(values)).map(|()| tensor)
    }

    /// A copy on the host. It waits for the device, and fails as [`to_vec`](Self::to_vec) does. It needs the feature
    /// `ndarray`.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        const OP: &str = "to_ndarray";
        ArrayD::from_shape_vec(self.shape(), self.read(OP)?).map_err(|why| Error::shape(OP, "input", why, self.shape()))
    }
}
