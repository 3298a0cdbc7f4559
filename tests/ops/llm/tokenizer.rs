//! Tokenizers from a folder and from GGUF files, against `transformers` and SentencePiece.

use serde_json::json;
use vulkern::Result;
use vulkern::models::Tokenizer;

use super::{model, names, texts};

#[test]
fn texts_get_the_references_tokens_and_come_back() -> Result<()> {
    let texts = texts();
    for (file, kind) in [("llama", "bytes"), ("llama.gguf", "bytes"), ("pieces.gguf", "pieces")] {
        let tokenizer = Tokenizer::load(model(file))?;
        for (at, text) in texts["texts"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).enumerate() {
            let (tokens, plain) =
                (tokenizer.encode(text)?, text.replace(if kind == "bytes" { "<|end|>" } else { "</s>" }, ""));
            assert_eq!(json!(tokens), texts[kind][at], "{text:?} by {file}");
            assert_eq!(tokenizer.decode(&tokens)?, plain, "by {file}");
            assert_eq!(
                tokens.into_iter().map(tokenizer.stream()).collect::<Result<String>>()?,
                plain,
                "streamed by {file}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_chat_follows_its_template() -> Result<()> {
    for file in ["llama", "llama.gguf"] {
        let tokenizer = Tokenizer::load(model(file))?;
        assert_eq!(json!(tokenizer.chat(&[("system", " the rows "), ("user", "{{ it }}")])?), texts()["chat"]);
        names(tokenizer.chat(&[("tool", "")]), "no tools here");
    }
    let without = Tokenizer::load(model("pieces.gguf"))?;
    assert!(!without.has_chat_template());
    names(without.chat(&[]), "no chat template");
    names(Tokenizer::load(model("bert")), "tokenizer.json");
    Ok(())
}
