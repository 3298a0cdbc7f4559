//! A seeded tiny BERT against `transformers`.

use vulkern::models::{Bert, Tokenizer};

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

#[test]
fn distilbert_and_roberta_match_transformers() -> Result<()> {
    let stored = read_fixture("encoders", "");
    let ids: Vec<i32> = stored["ids"].1.values.iter().map(|&id| id as i32).collect();
    for (name, context) in [("distilbert", 14), ("roberta", 12)] {
        let model = Bert::<f32>::load(both_modes()[0], model(name))?;
        expect_near(name, &model.forward(&[&ids[..12], &ids[12..]])?, &stored[name].1.values, model_share::<f32>())?;
        names(model.forward(&[[3; 15]]), &format!("past the limit of {context} tokens"));
    }
    Ok(())
}

#[test]
fn a_vocabulary_alone_gives_the_tokens_of_transformers() -> Result<()> {
    let cases: serde_json::Value = serde_json::from_slice(&std::fs::read(model("word_pieces.json")).unwrap()).unwrap();
    let check = |tokenizer: Tokenizer, kind: &str| {
        let texts = cases["texts"].as_array().unwrap().iter();
        let tokens: Vec<_> = texts.map(|text| tokenizer.encode(text.as_str().unwrap()).unwrap()).collect();
        assert_eq!(serde_json::json!(tokens), cases[kind]);
        tokenizer.decode(&tokens[0])
    };
    assert_eq!(check(Tokenizer::load(model("distilbert"))?, "uncased")?, "the kernels, the.");

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    // As Notepad saves it.
    let lines = std::fs::read_to_string(model("distilbert/vocab.txt")).unwrap();
    write("vocab.txt", &format!("\u{feff}{}", lines.replace('\n', "\r\n")));
    write("tokenizer_config.json", r#"{ "do_lower_case": false, "tokenizer_class": "BertTokenizerFast" }"#);
    check(Tokenizer::load(&folder)?, "cased")?;
    write("added_tokens.json", r#"{ "zebra": 30 }"#);
    assert_eq!(Tokenizer::load(&folder)?.encode("zebra")?, [2, 30, 3]);
    write("vocab.txt", "a\nb\n");
    names(Tokenizer::load(&folder), "has no line \"[UNK]\"");
    write("tokenizer_config.json", r#"{ "tokenizer_class": "BertJapaneseTokenizer" }"#);
    names(Tokenizer::load(&folder), "tokenizer_class");
    Ok(())
}
