//! GGUF files with the shapes of real models and seeded blocks, which llama.cpp reads too.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;
use std::thread;

use vulkern::f16;

/// A prime, so that the rows of a matrix differ although its blocks repeat.
const DISTINCT_BLOCKS: usize = 4099;
const ALIGNMENT: usize = 32;
/// A model is split, since one file takes only one writer at a time.
const SPLITS: usize = 8;

/// A tensor's name, its shape and its format.
type Entry = (String, Vec<usize>, Format);

#[derive(Clone, Copy)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub vocabulary: usize,
    pub tied: bool,
    /// All of them and the active ones. They make it a Qwen3, and otherwise it is a Llama.
    pub experts: Option<[usize; 2]>,
    /// As in `q4_k_m`, the finer format has the output layer, and the values and down projections of half the layers.
    pub usual: Format,
    pub finer: Format,
}

#[derive(Clone, Copy)]
pub enum Format {
    Ones,
    F32,
    Q8_0,
    Q4K,
    Q6K,
}

impl Format {
    const ALL: [Self; 5] = [Self::Ones, Self::F32, Self::Q8_0, Self::Q4K, Self::Q6K];

    /// ggml's type, and the values and the bytes of a block.
    fn layout(self) -> (u32, usize, usize) {
        match self {
            Self::Ones | Self::F32 => (0, 1, 4),
            Self::Q8_0 => (8, 32, 34),
            Self::Q4K => (12, 256, 144),
            Self::Q6K => (14, 256, 210),
        }
    }

    fn bytes(self, shape: &[usize]) -> usize {
        let (_, values, bytes) = self.layout();
        shape.iter().product::<usize>() / values * bytes
    }

    /// The scales give values near 0.01 around zero, small enough that a deep model does not amplify its roundings.
    fn block(self, rng: &mut fastrand::Rng) -> Vec<u8> {
        let scales: &[(usize, f32)] = match self {
            Self::Ones => return 1f32.to_le_bytes().into(),
            Self::F32 => return (0.04 * (rng.f32() - 0.5)).to_le_bytes().into(),
            Self::Q8_0 => &[(0, 1.5e-4)],
            Self::Q4K => &[(0, 5e-5), (2, 3.75e-4)],
            Self::Q6K => &[(208, 8e-6)],
        };
        let mut block = vec![0; self.layout().2];
        rng.fill(&mut block);
        for &(at, scale) in scales {
            block[at..at + 2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
        }
        block
    }
}

impl Shape {
    /// Writes the model's files unless they are there, and gives the name of the first.
    pub fn write(&self, folder: &Path, model: &str) -> Result<String> {
        let name = |split: usize| format!("{model}-{:05}-of-{SPLITS:05}.gguf", split + 1);
        let write = |split| {
            let (path, partial) = (folder.join(name(split)), folder.join(name(split) + ".part"));
            if path.exists() {
                return Ok(());
            }
            self.write_split(&partial, split).and_then(|()| std::fs::rename(partial, path))
        };
        thread::scope(|scope| {
            let writers: Vec<_> = (0..SPLITS).map(|split| scope.spawn(move || write(split))).collect();
            writers.into_iter().try_for_each(|writer| writer.join().expect("a writer does not panic"))
        })?;
        Ok(name(0))
    }

    fn write_split(&self, path: &Path, split: usize) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        let all = self.tensors();
        let tensors = &all[split * all.len() / SPLITS..(split + 1) * all.len() / SPLITS];
        file.write_all(&self.header(tensors, split, all.len()))?;
        let mut rng = fastrand::Rng::with_seed(split as u64);
        let blocks =
            Format::ALL.map(|format| (0..DISTINCT_BLOCKS).flat_map(|_| format.block(&mut rng)).collect::<Vec<_>>());
        for (_, shape, format) in tensors {
            let (blocks, bytes) = (&blocks[*format as usize], format.bytes(shape));
            let (mut start, mut left) = (rng.usize(..DISTINCT_BLOCKS) * format.layout().2, bytes);
            while left > 0 {
                let part = left.min(blocks.len() - start);
                file.write_all(&blocks[start..start + part])?;
                (start, left) = (0, left - part);
            }
            file.write_all(&vec![0; bytes.next_multiple_of(ALIGNMENT) - bytes])?;
        }
        file.flush()
    }

    fn tensors(&self) -> Vec<Entry> {
        let &Self { width, hidden, head_size, vocabulary, tied, usual, finer, .. } = self;
        let (queries, keys) = (self.heads * head_size, self.kv_heads * head_size);
        let mut all = vec![
            ("token_embd".into(), vec![vocabulary, width], if tied { finer } else { usual }),
            ("output_norm".into(), vec![width], Format::Ones),
        ];
        all.extend((!tied).then(|| ("output".into(), vec![vocabulary, width], finer)));
        for layer in 0..self.layers {
            let some = if layer % 2 == 1 { finer } else { usual };
            let mut add =
                |name: &str, shape: &[usize], format| all.push((format!("blk.{layer}.{name}"), shape.into(), format));
            add("attn_norm", &[width], Format::Ones);
            add("attn_q", &[queries, width], usual);
            add("attn_k", &[keys, width], usual);
            add("attn_v", &[keys, width], some);
            add("attn_output", &[width, queries], usual);
            add("ffn_norm", &[width], Format::Ones);
            if let Some([count, _]) = self.experts {
                add("attn_q_norm", &[head_size], Format::Ones);
                add("attn_k_norm", &[head_size], Format::Ones);
                add("ffn_gate_inp", &[count, width], Format::F32);
                add("ffn_gate_exps", &[count, hidden, width], usual);
                add("ffn_up_exps", &[count, hidden, width], usual);
                add("ffn_down_exps", &[count, width, hidden], some);
            } else {
                add("ffn_gate", &[hidden, width], usual);
                add("ffn_up", &[hidden, width], usual);
                add("ffn_down", &[width, hidden], some);
            }
        }
        all
    }

    fn header(&self, tensors: &[Entry], split: usize, all_tensors: usize) -> Vec<u8> {
        let long = |value: usize| (value as u64).to_le_bytes().to_vec();
        let word = |value: u32| value.to_le_bytes().to_vec();
        let text = |text: &str| [long(text.len()), text.into()].concat();
        let short = |value: usize| (value as u16).to_le_bytes().to_vec();
        let (short_type, whole_type, signed_type, float_type, text_type) = (2, 4, 5, 6, 8);
        let architecture = if self.experts.is_some() { "qwen3moe" } else { "llama" };
        let own = |key: &str| text(&format!("{architecture}.{key}"));
        let mut counts = vec![
            ("vocab_size", self.vocabulary),
            ("context_length", 16_384),
            ("block_count", self.layers),
            ("embedding_length", self.width),
            ("feed_forward_length", self.hidden),
            ("attention.head_count", self.heads),
            ("attention.head_count_kv", self.kv_heads),
            ("attention.key_length", self.head_size),
            ("attention.value_length", self.head_size),
        ];
        if let Some([count, active]) = self.experts {
            counts.extend([("expert_count", count), ("expert_used_count", active)]);
            counts.push(("expert_feed_forward_length", self.hidden));
        }
        let mut keys = vec![
            [text("general.architecture"), word(text_type), text(architecture)],
            [text("tokenizer.ggml.model"), word(text_type), text("none")],
            [own("attention.layer_norm_rms_epsilon"), word(float_type), word(1e-5f32.to_bits())],
            [text("split.no"), word(short_type), short(split)],
            [text("split.count"), word(short_type), short(SPLITS)],
            [text("split.tensors.count"), word(signed_type), word(all_tensors as u32)],
        ];
        keys.extend(counts.into_iter().map(|(key, count)| [own(key), word(whole_type), word(count as u32)]));

        let mut header =
            [b"GGUF".into(), word(3), long(tensors.len()), long(keys.len()), keys.concat().concat()].concat();
        let mut offset = 0;
        for (name, shape, format) in tensors {
            header.extend([text(&format!("{name}.weight")), word(shape.len() as u32)].concat());
            header.extend(shape.iter().rev().flat_map(|&size| long(size)));
            header.extend([word(format.layout().0), long(offset)].concat());
            offset += format.bytes(shape).next_multiple_of(ALIGNMENT);
        }
        header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
        header
    }
}
