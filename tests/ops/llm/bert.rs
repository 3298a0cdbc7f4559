//! A seeded tiny BERT against `transformers`.

use vulkern::models::Bert;

use super::{expect_near, expected, ids, model, model_share, names, one_or_all};
use crate::harness::*;

#[test]
fn matches_transformers() {
    let (ids, hidden) = (ids("bert/ids"), expected("bert/hidden"));
    let (sequences, rows) = ([&ids[..5], &ids[5..45], &ids[45..]], [0..5, 5..45, 45..46]);
    let embeddings = rows.into_iter().flat_map(|rows| {
        let sums: Vec<f64> = (0..32).map(|i| rows.clone().map(|row| hidden.at(&[row, i])).sum()).collect();
        let norm = sums.iter().map(|sum| sum * sum).sum::<f64>().sqrt();
        sums.into_iter().map(move |sum| sum / norm)
    });
    let embeddings: Vec<f64> = embeddings.collect();
    on_runs(one_or_all(0), |run| {
        with_float!(run.dtype, T => {
            let model = Bert::<T>::load(run.device, model("bert"))?;
            expect_near("the hidden states", &model.forward(&sequences)?, &hidden.values, model_share::<T>())?;
            expect_near("the embeddings", &model.embed(&sequences)?, &embeddings, model_share::<T>())?;
        });
        Ok(())
    });
}

#[test]
fn bad_sequences() -> Result<()> {
    let model = Bert::<f32>::load(both_modes()[0], model("bert"))?;
    names(model.forward(&[[1; 41]]), "41 is past the limit of 40 tokens");
    names(model.forward(&[&[1][..], &[]]), "an empty one at 1");
    names(model.forward(&[[50]])?.to_vec(), "index 50 is out of range");
    assert_eq!(model.embed(&[[0; 0]; 0])?.shape(), [0, 32]);
    Ok(())
}
