//! Reads that do not block.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::runtime::{Download, Verdict};
use crate::tensor::Layout;
use crate::{Element, Result, Tensor};

/// A view that spans more bytes than this is gathered by a kernel.
const HOST_GATHER_BYTES: usize = 1 << 20;

/// A tensor's elements on their way to the host, from [`Tensor::start_read`]. Poll it, wait for it, or `.await` it on any
/// executor.
///
/// ```
/// use vulkern::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::new()?, &[1, 2], [2])?;
/// let read = x.start_read()?;
/// x.write(&[3, 4])?; // too late for the read
/// while !read.is_ready() {
///     std::thread::yield_now(); // or draw a frame
/// }
/// assert_eq!(read.wait()?, [1, 2]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[must_use]
pub struct PendingRead<T: Element> {
    download: Download,
    /// Where the elements lie among the downloaded ones.
    layout: Layout,
    op: &'static str,
    element: std::marker::PhantomData<fn() -> T>,
}

impl<T: Element> Tensor<T> {
    /// Starts to read the elements as they are after all work so far, and returns at once. The read waits only for the
    /// work that writes this tensor, and not for any that was queued after it.
    ///
    /// # Errors
    /// [`Error::Capture`](crate::Error::Capture) in a capture. Faults come with the result.
    pub fn start_read(&self) -> Result<PendingRead<T>> {
        self.start_read_as("start_read")
    }

    /// Whether it is better read with its gaps than gathered by a kernel, which would wait behind unrelated work.
    pub(super) fn gathers_on_host(&self) -> Result<bool> {
        let is_small = self.layout().span().max(self.numel()) * T::DTYPE.bytes() <= HOST_GATHER_BYTES;
        Ok(!self.is_contiguous() && is_small && self.storage().is_ahead_of_backlog()?)
    }

    pub(super) fn start_read_as(&self, op: &'static str) -> Result<PendingRead<T>> {
        let source = if self.gathers_on_host()? { self.detach() } else { self.untracked_contiguous(op)? };
        let layout = *source.layout();
        let download = source.storage().start_download(op, layout.offset, layout.span() * T::DTYPE.bytes())?;
        Ok(PendingRead { download, layout, op, element: std::marker::PhantomData })
    }
}

impl<T: Element> PendingRead<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.download.is_ready()
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn wait(self) -> Result<Vec<T>> {
        self.elements(Verdict::report)
    }

    pub(super) fn elements(&self, judge: fn(Verdict) -> Result<()>) -> Result<Vec<T>> {
        let spanned = T::read(self.op, self.layout.span(), |bytes| judge(self.download.finish(bytes)?))?;
        if self.layout.is_contiguous() {
            return Ok(spanned);
        }
        let element = |index: usize| {
            let step = |(rest, place), (size, stride): (usize, usize)| (rest / size, place + rest % size * stride);
            spanned[self.layout.axes().rev().fold((index, 0), step).1]
        };
        Ok((0..self.layout.numel()).map(element).collect())
    }
}

impl<T: Element> Future for PendingRead<T> {
    type Output = Result<Vec<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if self.is_ready() {
            return Poll::Ready(self.elements(Verdict::report));
        }
        self.download.wake(context.waker());
        Poll::Pending
    }
}

impl<T: Element> fmt::Debug for PendingRead<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingRead").field("shape", &self.layout.shape()).field("is_ready", &self.is_ready()).finish()
    }
}
