//! Tokenizers from a folder and from GGUF files, against `transformers` and SentencePiece.

use serde_json::json;
use vulkern::Result;
use vulkern::models::{ChatOptions, Tokenizer};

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

#[test]
fn each_pre_tokenizer_gives_llama_cpps_tokens() -> Result<()> {
    let cases: serde_json::Value = serde_json::from_slice(&std::fs::read(model("words/tokens.json")).unwrap()).unwrap();
    assert_eq!(cases["tokens"].as_object().unwrap().len(), 10);
    for (name, tokens) in cases["tokens"].as_object().unwrap() {
        let tokenizer = Tokenizer::load(model(&format!("words/{name}.gguf")))?;
        assert_eq!(&json!(tokenizer.encode(cases["text"].as_str().unwrap())?), tokens, "by {name}");
    }
    Ok(())
}

#[test]
fn a_chat_takes_tools_and_variables() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(model("llama/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    let templates = json!({ "chat_template": [
        { "name": "default", "template": "{{ tools is none }} {{ add_generation_prompt }} {{ mood }}" },
        { "name": "tool_use", "template": "{{ tools | tojson }} {{ messages[0].tool_calls[0].name }}" },
    ] });
    std::fs::write(folder.path().join("tokenizer_config.json"), templates.to_string()).unwrap();
    let (tokenizer, messages) =
        (Tokenizer::load(&folder)?, [json!({ "role": "assistant", "tool_calls": [{ "name": "add" }] })]);
    let rendered = |options| tokenizer.decode(&tokenizer.chat_with(&messages, &options)?);
    let variables = ChatOptions::default().variable("mood", "calm").variable("add_generation_prompt", false);
    assert_eq!(rendered(variables)?.to_lowercase(), "true false calm");
    assert_eq!(rendered(ChatOptions::default().tools(&[json!({ "name": "add" })]))?, r#"[{"name": "add"}] add"#);
    Ok(())
}

#[test]
fn a_template_sees_and_writes_values_as_python_does() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(model("llama/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    let message = json!({ "a": [null, true, 2.0, 1e-5, 1e21], "b": ["it's", "'\"\n"] });
    for (template, expected) in [
        ("{% if tools is iterable and tools | length > 0 %}some{% else %}none{% endif %}", "none"),
        ("{{ ['', {}, [], 1, none] | select('sequence') | list | length }}", "3"),
        ("{{ messages[0] }}", r#"{'a': [None, True, 2.0, 1e-05, 1e+21], 'b': ["it's", '\'"\n']}"#),
        ("{{ ['a'] | string }} {{ ['a'] | upper }} {{ ['a'] | trim }} {{ 'aba' | trim('a') }}", "['a'] ['A'] ['a'] b"),
        ("{{ messages[0].a | tojson }}", "[null, true, 2.0, 1e-05, 1e+21]"),
    ] {
        std::fs::write(folder.path().join("chat_template.jinja"), template).unwrap();
        let tokenizer = Tokenizer::load(&folder)?;
        assert_eq!(tokenizer.decode(&tokenizer.chat_with(&[&message], &ChatOptions::default())?)?, expected);
    }
    Ok(())
}

#[test]
fn a_folders_settings_add_tokens_and_a_first_space() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let write =
        |name: &str, value: serde_json::Value| std::fs::write(folder.path().join(name), value.to_string()).unwrap();
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false });
    let pairs = json!({ "type": "BPE", "vocab": { "a": 0, "b": 1, "Ġ": 2 }, "merges": [] });
    write("tokenizer.json", json!({ "pre_tokenizer": bytes, "decoder": bytes, "model": pairs }));
    write("added_tokens.json", json!({ "bb": 3 }));
    write(
        "tokenizer_config.json",
        json!({ "add_prefix_space": true, "extra_special_tokens": ["<x>"], "pad_token": "<p>" }),
    );
    let tokenizer = Tokenizer::load(&folder)?;
    assert_eq!(tokenizer.encode("abb<x><p>")?, [2, 0, 3, 5, 4]);
    assert_eq!(tokenizer.decode(&[0, 3, 5, 4])?, "abb");
    Ok(())
}
