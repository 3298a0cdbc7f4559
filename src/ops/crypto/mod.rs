//! Batched hashing (FIPS 202), key encapsulation (FIPS 203) and signatures (FIPS 204).
//!
//! Public data are `u8` tensors with a row for each item, and all that must stay hidden is a [`Secret`].
//!
//! **This code has had no audit, and a GPU driver guarantees no constant time.** No branch or address in the shaders
//! depends on a secret, beyond the rejections that the standards allow, but a driver may compile them as it likes.
//!
//! ```
//! use vulkern::Device;
//! use vulkern::crypto::{Messages, MlDsa, MlKem, Payload};
//!
//! let device = Device::new()?;
//! let (kem, dsa) = (MlKem::KEM_768, MlDsa::DSA_65);
//!
//! let keys = kem.keygen(&device, 3)?;
//! let sent = kem.encapsulate(&keys.public)?;
//! let received = kem.decapsulate(&keys.secret, &sent.ciphertexts)?;
//! assert_eq!(sent.secrets.export_secret_bytes()?, received.secrets.export_secret_bytes()?);
//!
//! let signer = dsa.keygen(&device, 1)?; // one key serves a whole batch
//! let messages = Messages::from_slices(&device, &["first", "and second"])?;
//! let payload = Payload::Pure { messages: &messages, context: b"example" };
//! let signed = dsa.sign(&signer.secret, payload)?;
//! assert_eq!(dsa.verify(&signer.public, payload, &signed.signatures)?.to_vec()?, [true, true]);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod batch;
mod dsa;
mod keccak;
mod kem;
mod matrix;
mod merkle;
mod messages;
mod payload;
mod secret;
mod sign;

pub use dsa::MlDsa;
pub use keccak::{keccak_f1600, shake128, shake256};
pub use kem::{Decapsulation, Encapsulation, MlKem};
pub use merkle::merkle_root;
pub use messages::Messages;
pub use payload::{Payload, PreHash};
pub use secret::{KeyPairs, Secret};
pub use sign::Signatures;
