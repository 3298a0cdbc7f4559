//! Classifies a photo with a pretrained ResNet-18.

#[path = "../common/decode.rs"]
mod decode;
mod photo;
mod resnet;

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde_json::Value;
use vulkern::io::Weights;
use vulkern::nn::Module;
use vulkern::{Device, Rng, Tensor, no_grad};

use photo::SIDE;
use resnet::ResNet18;

const MODEL: &str = "timm/resnet18.a1_in1k";
/// timm's repositories do not name ImageNet's classes, and this one does.
const LABELS: &str = "microsoft/resnet-50";

/// Prints the five likeliest classes of a photo, by timm/resnet18.a1_in1k.
#[derive(Parser)]
struct Args {
    /// A PNG, a JPEG or a WebP
    photo: PathBuf,
    /// A folder with model.safetensors, or that file [default: a download from Hugging Face, which is kept]
    #[arg(long, value_name = "PATH")]
    model: Option<PathBuf>,
    /// A config.json whose id2label names the classes [default: ImageNet's for the download, and otherwise numbers]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Prints every class's logit instead, one a line
    #[arg(long)]
    logits: bool,
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("classify: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let pixels = photo::load(&args.photo)?;
    let labels = match args.labels {
        None if args.model.is_none() && !args.logits => Some(vulkern::io::download(LABELS, "config.json")?),
        given => given,
    };
    let labels = labels.as_deref().map(read_labels).transpose()?.unwrap_or_default();
    let weights = Weights::open(args.model.map_or_else(|| vulkern::io::download(MODEL, "model.safetensors"), Ok)?)?;

    let device = Device::new()?;
    let classes = weights.shape("fc.bias").and_then(|shape| shape.first().copied()).unwrap_or(1000);
    let model = ResNet18::<f32>::new(&Rng::new(&device, 0)?, classes)?;
    weights.load_into(&model.state_dict())?;
    model.eval();
    let image = Tensor::from_slice(&device, &pixels, [1, SIDE, SIDE, 3])?.permute([0, 3, 1, 2])?;
    let logits = no_grad(|| model.forward(&image))?;

    let mut out = std::io::stdout().lock();
    if args.logits {
        return Ok(logits.to_vec()?.iter().try_for_each(|logit| writeln!(out, "{logit}"))?);
    }
    let (chances, best) = logits.softmax(-1)?.top_k(classes.min(5), -1, true)?;
    for (chance, class) in chances.to_vec()?.into_iter().zip(best.to_vec()?) {
        let name = labels[class.to_string()].as_str().unwrap_or_default().replace(char::is_control, " ");
        writeln!(out, "{}", format!("{:5.1}%  class {class:<3}  {name}", 100.0 * chance).trim_end())?;
    }
    Ok(())
}

fn read_labels(path: &Path) -> Result<Value, String> {
    let unreadable = |error: &dyn Error| format!("cannot read {path:?}: {error}");
    let file = std::io::BufReader::new(std::fs::File::open(path).map_err(|error| unreadable(&error))?);
    let config: Value = serde_json::from_reader(file).map_err(|error| unreadable(&error))?;
    config.get("id2label").filter(|labels| labels.is_object()).cloned().ok_or(format!("{path:?} has no id2label"))
}
