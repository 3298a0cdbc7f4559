//! How a folder of sentence-transformers makes one vector of a sequence's hidden states.

use serde_json::Value;

use super::settings::Settings;
use super::source::Folder;
use crate::io::failure;
use crate::io::file::read_text;
use crate::{Result, ScatterReduction, Tensor};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    First,
    Max,
    Mean,
    MeanTimesRootOfLength,
    WeightedMean,
    Last,
}

/// Each mode with its name, and with its flag in older files. Several are joined in this order.
const MODES: [(Mode, &str, &str); 6] = [
    (Mode::First, "cls", "pooling_mode_cls_token"),
    (Mode::Max, "max", "pooling_mode_max_tokens"),
    (Mode::Mean, "mean", "pooling_mode_mean_tokens"),
    (Mode::MeanTimesRootOfLength, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    (Mode::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    (Mode::Last, "lasttoken", "pooling_mode_lasttoken"),
];

#[derive(Debug, Clone)]
pub struct Pooling {
    modes: Vec<Mode>,
    normalizes: bool,
    /// The tokens of a sequence that count.
    pub longest: usize,
}

impl Pooling {
    /// The outer error is a file that cannot be read, and the inner one a pipeline that vulkern does not have.
    pub fn read(folder: &Folder) -> Result<Result<Self>> {
        let mut pooling = Self { modes: vec![Mode::Mean], normalizes: true, longest: usize::MAX };
        let mut settings_path = "1_Pooling".to_owned();
        let list = folder.optional("modules.json")?;
        if let Some(path) = &list {
            let modules: Vec<Value> = serde_json::from_str(&read_text(path)?)
                .map_err(|error| failure(path, format_args!("is not a JSON list: {error}")))?;
            let kinds: Vec<_> = modules
                .iter()
                .map(|module| module["type"].as_str().and_then(|kind| kind.rsplit('.').next()).unwrap_or(""))
                .collect();
            if !matches!(kinds[..], ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"]) {
                let reason =
                    format_args!("has the modules {kinds:?}, and vulkern has only Transformer, Pooling and Normalize");
                return Ok(Err(failure(path, reason)));
            }
            pooling.normalizes = kinds.len() == 3;
            settings_path = modules[1]["path"].as_str().unwrap_or(&settings_path).to_owned();
        }
        let name = format!("{settings_path}/config.json");
        let settings = if list.is_some() {
            Some(Settings::read(&folder.file(&name)?)?)
        } else {
            folder.optional_settings(&name)?
        };
        let Some(settings) = settings else { return Ok(Ok(pooling)) };

        for (file, key) in
            [("tokenizer_config.json", "model_max_length"), ("sentence_bert_config.json", "max_seq_length")]
        {
            let longest = folder.optional_settings(file)?.and_then(|settings| settings.get(key).as_u64());
            pooling.longest = longest.map_or(pooling.longest, |longest| longest.max(2) as usize);
        }
        let general = folder.optional_settings("config_sentence_transformers.json")?;
        let plain = general.map_or(Ok(()), |general| general.expect_unset(&["default_prompt_name", "truncate_dim"]));
        Ok(plain.and_then(|()| modes(&settings)).map(|modes| Self { modes, ..pooling }))
    }

    /// From [tokens, width] to [sequences, modes · width].
    pub fn apply(&self, x: &Tensor<f32>, lengths: &[usize]) -> Result<Tensor<f32>> {
        let device = x.device();
        let count = lengths.len();
        let owners: Vec<i32> = lengths.iter().zip(0..).flat_map(|(&length, index)| vec![index; length]).collect();
        let owners = Tensor::from_slice(device, &owners, [owners.len(), 1])?.expand(x.shape())?;
        let zeros = Tensor::zeros(device, [count, x.shape()[1]])?;
        let pool = |&mode: &Mode| {
            let weight = |place: usize, length: usize| match mode {
                Mode::First => f32::from(place == 0),
                Mode::Last => f32::from(place + 1 == length),
                Mode::Max => 1.0,
                Mode::Mean => (length as f32).recip(),
                Mode::MeanTimesRootOfLength => (length as f32).sqrt().recip(),
                Mode::WeightedMean => (place + 1) as f32 / (length * (length + 1) / 2) as f32,
            };
            let weights: Vec<f32> =
                lengths.iter().flat_map(|&length| (0..length).map(move |place| weight(place, length))).collect();
            let weighted = x.mul(Tensor::from_slice(device, &weights, [weights.len(), 1])?)?;
            let reduction = if mode == Mode::Max { ScatterReduction::Max } else { ScatterReduction::Sum };
            zeros.scatter_reduce(0, &owners, &weighted, reduction, false)
        };
        let pooled = Tensor::concat(&self.modes.iter().map(pool).collect::<Result<Vec<_>>>()?, 1)?;
        if self.normalizes { pooled.l2_normalize(1, 1e-12) } else { Ok(pooled) }
    }
}

fn modes(settings: &Settings) -> Result<Vec<Mode>> {
    let is_known = |key: &str| key == "pooling_mode" || MODES.iter().any(|(.., flag)| key == *flag);
    settings.expect_unset(
        &settings.keys().filter(|key| key.starts_with("pooling_mode") && !is_known(key)).collect::<Vec<_>>(),
    )?;
    let named = |name: &Value| MODES.iter().find(|(_, known, _)| name == known).map(|(mode, ..)| *mode);
    let modes = match settings.get("pooling_mode") {
        Value::Null => {
            Some(MODES.iter().filter(|(.., flag)| settings.get(flag) == true).map(|(mode, ..)| *mode).collect())
        }
        Value::Array(names) => names.iter().map(named).collect(),
        name => named(name).map(|mode| vec![mode]),
    };
    let modes: Vec<Mode> = modes
        .ok_or_else(|| settings.refuse("pooling_mode", format_args!("some of {:?}", MODES.map(|(_, name, _)| name))))?;
    Ok(if modes.is_empty() { vec![Mode::Mean] } else { modes })
}
