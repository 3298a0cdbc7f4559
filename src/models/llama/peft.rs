//! PEFT's `adapter_config.json`.

use std::path::Path;

use serde_json::{Value, json};
use tokenizers::utils::SysRegex;

use crate::Result;
use crate::models::settings::Settings;

/// The keys that are applied or tested, or that leave a trained adapter's result alone. Any other must be unset.
const KNOWN: &[&str] = &[
    "peft_type",
    "r",
    "lora_alpha",
    "use_rslora",
    "init_lora_weights",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "task_type",
    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "peft_version",
    "inference_mode",
    "lora_dropout",
    "bias",
    "fan_in_fan_out",
    "megatron_core",
    "qalora_group_size",
    "eva_config",
    "runtime_config",
    "ensure_weight_tying",
    "unsloth_fixed",
];

pub struct AdapterSettings {
    pub rank: usize,
    /// With rsLoRA's factor in it.
    pub alpha: f64,
    json: Settings,
}

impl AdapterSettings {
    pub fn read(path: &Path) -> Result<Self> {
        let json = Settings::read(path)?;
        json.choice("peft_type", None, &[("LORA", ())])?;
        json.expect_unset(&json.keys().filter(|key| !KNOWN.contains(key)).collect::<Vec<_>>())?;
        let plain = [
            json!(null),
            json!(true),
            json!(false),
            json!("gaussian"),
            json!("eva"),
            json!("orthogonal"),
            json!("nora"),
        ];
        if !plain.contains(json.get("init_lora_weights")) {
            let expected = "one that leaves the base model as it is: convert the adapter with PEFT's \
                            `path_initial_model_for_weight_conversion`";
            return Err(json.refuse("init_lora_weights", expected));
        }
        let rank = json.count("r", 8)?;
        let alpha = json.positive("lora_alpha", 8.0)?;
        let alpha = if json.flag("use_rslora", false)? { alpha * (rank as f64).sqrt() } else { alpha };
        Ok(Self { rank, alpha, json })
    }

    /// Whether PEFT gives this linear layer an adapter, unless the settings do not say.
    pub fn adapts(&self, layer: usize, linear: &str) -> Result<Option<bool>> {
        let module = format!("model.layers.{layer}.{linear}");
        let targets = self.json.get("target_modules");
        if targets.is_null() || targets == "all-linear" {
            return Ok(None);
        }
        let layers = self.json.tokens("layers_to_transform")?;
        let is_chosen = layers.is_empty() || layers.contains(&(layer as i32));
        Ok(Some(is_chosen && self.names("target_modules", &module)? && !self.names("exclude_modules", &module)?))
    }

    /// A text is a pattern for the whole name, and a list holds names or their ends.
    fn names(&self, key: &str, module: &str) -> Result<bool> {
        let refuse = || self.json.refuse(key, "a list of names or a regular expression");
        match self.json.get(key) {
            Value::Null => Ok(false),
            Value::Array(names) => Ok(names
                .iter()
                .filter_map(Value::as_str)
                .any(|name| module == name || module.ends_with(&format!(".{name}")))),
            Value::String(pattern) => {
                Ok(SysRegex::new(&format!("^(?:{pattern})$")).map_err(|_| refuse())?.find_iter(module).next().is_some())
            }
            _ => Err(refuse()),
        }
    }
}
