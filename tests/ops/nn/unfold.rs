//! Windows as columns.

use vulkern::UnfoldOptions;

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    spaced: |x| x.unfold([2, 3], UnfoldOptions::default().stride([2, 1]).padding([1, 2]).dilation([1, 2]));
    unbatched: |x| x.unfold([2, 2], UnfoldOptions::default());
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    let (x, plain) = (ones([1, 2, 4, 4]), UnfoldOptions::default());
    refused!(ones([4, 4]).unfold([2, 2], plain), Shape, "unfold");
    refused!(x.unfold([5, 2], plain), Shape, "unfold");
    refused!(x.unfold([2, 2], plain.dilation([usize::MAX, 1])), Shape, "unfold");
    refused!(x.unfold([2, 2], plain.stride([0, 1])), Argument, "unfold");
    refused!(x.unfold([2, 2], plain.padding([usize::MAX, 0])), Limit, "unfold");
    assert_eq!(x.unfold([2, 2], plain.stride([usize::MAX; 2]))?.shape(), [1, 8, 1]);
    Ok(())
}
