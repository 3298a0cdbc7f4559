//! The least and the greatest of each window, and their combinations.
//!
//! Reference: OpenCV.

use super::adjust::Operands;
use super::batch::{Batch, Border};
use super::filter::{MAX_SEPARABLE, MAX_WINDOW};
use crate::kernels::{Adjustment, Neighbours};
use crate::ops::setters;
use crate::{Result, Tensor};

const MAX_ITERATIONS: usize = 1024;

/// Which pixels of a window count, as in `cv::getStructuringElement`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Structure {
    /// All of them. Only this one may have sides past 31, up to 255.
    #[default]
    Rectangle,
    /// The middle row and the middle column.
    Cross,
    /// Those of the inscribed ellipse.
    Ellipse,
}

/// What [`morphology`] computes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Morphology {
    /// The dilation of the erosion, which removes bright specks.
    Open,
    /// The erosion of the dilation, which fills dark gaps.
    Close,
    /// The dilation less the erosion.
    Gradient,
    /// The image less its opening.
    TopHat,
    /// The closing less the image.
    BlackHat,
}

/// The settings of [`erode`], [`dilate`] and [`morphology`]. The defaults are OpenCV's.
#[derive(Debug, Clone, Copy)]
pub struct MorphologyOptions {
    structure: Structure,
    iterations: usize,
    border: Option<Border>,
}

impl Default for MorphologyOptions {
    fn default() -> Self {
        Self { structure: Structure::Rectangle, iterations: 1, border: None }
    }
}

impl MorphologyOptions {
    setters! {
        /// It starts as a rectangle.
        structure: Structure;
        /// How often each erosion and dilation is repeated, from 1 to 1024.
        iterations: usize;
        /// Without one, what lies beyond the edges does not count.
        border: Border => Some;
    }
}

/// The least value in each window of `size`, whose sides are odd.
pub fn erode(images: &Tensor<f32>, size: [usize; 2], options: MorphologyOptions) -> Result<Tensor<f32>> {
    Ok(extreme(&Batch::new("erode", images)?, Neighbours::Least, size, options)?.x)
}

/// The greatest value in each window of `size`, whose sides are odd.
pub fn dilate(images: &Tensor<f32>, size: [usize; 2], options: MorphologyOptions) -> Result<Tensor<f32>> {
    Ok(extreme(&Batch::new("dilate", images)?, Neighbours::Greatest, size, options)?.x)
}

/// A combination of [`erode`] and [`dilate`].
pub fn morphology(
    images: &Tensor<f32>,
    kind: Morphology,
    size: [usize; 2],
    options: MorphologyOptions,
) -> Result<Tensor<f32>> {
    let images = &Batch::new("morphology", images)?;
    let eroded = |images: &Batch| extreme(images, Neighbours::Least, size, options);
    let dilated = |images: &Batch| extreme(images, Neighbours::Greatest, size, options);
    let less = |a: &Batch, b: &Batch| a.adjust(Adjustment::Subtract, Operands::default().beside(&b.x));
    match kind {
        Morphology::Open => Ok(dilated(&eroded(images)?)?.x),
        Morphology::Close => Ok(eroded(&dilated(images)?)?.x),
        Morphology::Gradient => less(&dilated(images)?, &eroded(images)?),
        Morphology::TopHat => less(images, &dilated(&eroded(images)?)?),
        Morphology::BlackHat => less(&eroded(&dilated(images)?)?, images),
    }
}

fn extreme(images: &Batch, neighbours: Neighbours, size: [usize; 2], options: MorphologyOptions) -> Result<Batch> {
    let MorphologyOptions { structure, iterations, border } = options;
    let whole = structure == Structure::Rectangle;
    images.expect_odd("size", &size, if whole { MAX_SEPARABLE } else { MAX_WINDOW })?;
    let expected = format_args!("from 1 to {MAX_ITERATIONS}");
    images.items().expect((1..=MAX_ITERATIONS).contains(&iterations), "iterations", expected, iterations)?;
    let border = border.unwrap_or(Border::Constant(if neighbours == Neighbours::Least { f32::MAX } else { f32::MIN }));
    let mask = (!whole).then(|| images.upload(&mask(structure, size))).transpose()?;
    (0..iterations).try_fold(Batch { x: images.x.clone(), ..*images }, |images, _| {
        let x = match &mask {
            Some(mask) => images.window(neighbours, size, [Some(mask), None], border)?,
            None => images.separable(neighbours, size, None, border)?,
        };
        Ok(Batch { x, ..images })
    })
}

/// 1 for the pixels of a cross or an ellipse, and 0 for the others.
fn mask(structure: Structure, [height, width]: [usize; 2]) -> Vec<f32> {
    let (tall, broad) = ((height / 2) as f64, (width / 2) as f64);
    let counts = |at: usize| {
        let (down, along) = ((at / width) as f64 - tall, (at % width) as f64 - broad);
        match structure {
            Structure::Cross => down == 0.0 || along == 0.0,
            _ => {
                along.abs() <= (broad * ((tall * tall - down * down) / (tall * tall).max(1.0)).sqrt()).round_ties_even()
            }
        }
    };
    (0..height * width).map(counts).map(f32::from).collect()
}
