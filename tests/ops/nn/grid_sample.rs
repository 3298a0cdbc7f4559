//! The kernel of `grid_sample`, which runs where nothing is tracked, and volumes.

use vulkern::{GridMode, GridPadding, GridSampleOptions};

use crate::harness::*;

fn sampling(mode: GridMode, padding: GridPadding, align_corners: bool) -> GridSampleOptions {
    GridSampleOptions::default().mode(mode).padding(padding).align_corners(align_corners)
}

cases! {
    on both_modes(), rounded Throughout;
    bilinear: |x, grid| x.grid_sample(&grid, GridSampleOptions::default());
    nearest: |x, grid| x.grid_sample(&grid, sampling(GridMode::Nearest, GridPadding::Border, true));
    bicubic: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bicubic, GridPadding::Reflection, true));
    volume: |x, grid| x.grid_sample(&grid, sampling(GridMode::Bilinear, GridPadding::Reflection, false));
}

higher_cases! {
    tracked_volume: |x, maps| x.grid_sample(&maps.affine_grid([2, 3, 4], false)?, GridSampleOptions::default());
}

#[test]
fn bad_and_empty_grids() -> Result<()> {
    let volume = ones([1, 1, 2, 2, 2]);
    refused!(volume.grid_sample(&ones([1, 1, 1, 2]), GridSampleOptions::default()), Shape, "grid_sample");
    let bicubic = GridSampleOptions::default().mode(GridMode::Bicubic);
    refused!(volume.grid_sample(&ones([1, 1, 1, 1, 3]), bicubic), Argument, "grid_sample");
    let sample = |grid: &Tensor<f32>| ones([1, 1, 2, 2]).grid_sample(grid, GridSampleOptions::default())?.to_vec();
    assert_eq!(sample(&ones([1, 0, 3, 2]))?, [0f32; 0]);
    let far = sample(&vector(volume.device(), &[1e30, 0.0, f64::NAN, 0.0])?.reshape([1, 1, 2, 2])?)?;
    assert!(far[0] == 0.0 && far[1].is_nan(), "{far:?}");
    Ok(())
}
