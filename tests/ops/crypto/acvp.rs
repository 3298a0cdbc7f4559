//! NIST's ACVP vectors, from the outside data.

use std::io::Write;
use std::path::Path;

use serde_json::Value as Json;
use vulkern::crypto::{Messages, MlDsa, MlKem, Payload, PreHash, shake128, shake256};

use super::*;

type Shake = fn(&Messages, usize) -> Result<Tensor<u8>>;

/// A test, with the fields of its group and of its file behind its own.
#[derive(Clone, Copy)]
struct Vector<'a>([&'a Json; 3]);

impl Vector<'_> {
    fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().find_map(|fields| fields.get(key))
    }

    fn text(&self, key: &str) -> &str {
        self.get(key).and_then(Json::as_str).unwrap_or_default()
    }

    fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(Json::as_bool).unwrap_or_else(|| panic!("no `{key}`"))
    }

    /// A length in bits, as bytes.
    fn len(&self, key: &str) -> usize {
        let bits = self.get(key).and_then(Json::as_u64).unwrap_or_else(|| panic!("no `{key}`"));
        assert_eq!(bits % 8, 0, "`{key}` is not whole bytes");
        bits as usize / 8
    }

    fn bytes(&self, key: &str) -> Vec<u8> {
        let hex = self.get(key).and_then(Json::as_str).unwrap_or_else(|| panic!("no `{key}`"));
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    }

    fn public(&self, device: &Device, key: &str) -> Result<Tensor<u8>> {
        public(device, &[self.bytes(key)])
    }

    fn hidden(&self, device: &Device, key: &str) -> Result<Secret> {
        hidden(device, &[self.bytes(key)])
    }

    fn passes(self, device: &Device) -> Result<bool> {
        match self.text("algorithm") {
            "SHAKE-128" => self.shake(device, shake128),
            "SHAKE-256" => self.shake(device, shake256),
            "ML-KEM" => self.kem(device),
            "ML-DSA" => self.dsa(device),
            other => panic!("unknown algorithm {other:?}"),
        }
    }

    fn shake(self, device: &Device, shake: Shake) -> Result<bool> {
        let message = &self.bytes("msg")[..self.len("len")];
        if self.text("testType") == "MCT" {
            return self.monte_carlo(shake, message);
        }
        Ok(shake(&Messages::from_slices(device, &[message])?, self.len("outLen"))?.to_vec()? == self.bytes("md"))
    }

    /// Each result is a thousand hashes after the one before, so all those chains run as one batch. It is too long
    /// for `Audit`.
    fn monte_carlo(self, shake: Shake, seed: &[u8]) -> Result<bool> {
        let (least, most) = (self.len("minOutLen"), self.len("maxOutLen"));
        let results = self.get("resultsArray").and_then(Json::as_array).expect("no `resultsArray`");
        let expected: Vec<_> = results.iter().map(|result| Vector([result; 3]).bytes("md")).collect();
        let next_len = |output: &Vec<u8>| {
            least + usize::from(u16::from_be_bytes(*output.last_chunk().unwrap())) % (most - least + 1)
        };
        let before = &expected[..expected.len() - 1];
        let mut lens: Vec<_> = [most].into_iter().chain(before.iter().map(next_len)).collect();
        let mut outputs = [&[seed.to_vec()], before].concat();
        for _ in 0..1000 {
            outputs.iter_mut().for_each(|output| output.resize(16, 0));
            outputs = rows_of(&shake(&Messages::from_slices(both_modes()[1], &outputs)?, most)?)?;
            for (output, len) in outputs.iter_mut().zip(&mut lens) {
                output.truncate(*len);
                *len = next_len(output);
            }
        }
        Ok(outputs == expected)
    }

    fn kem(self, device: &Device) -> Result<bool> {
        let kem = match self.text("parameterSet") {
            "ML-KEM-512" => MlKem::KEM_512,
            "ML-KEM-768" => MlKem::KEM_768,
            "ML-KEM-1024" => MlKem::KEM_1024,
            other => panic!("unknown parameter set {other:?}"),
        };
        let is = |secret: &Secret, key| Ok::<_, Error>(*secret.export_secret_bytes()? == self.bytes(key));
        Ok(match (self.text("mode"), self.text("function")) {
            ("keyGen", _) => {
                let keys = kem.keygen_from_seeds(&hidden(device, &[[self.bytes("d"), self.bytes("z")].concat()])?)?;
                keys.public.to_vec()? == self.bytes("ek") && is(&keys.secret, "dk")?
            }
            (_, "encapsulation") => {
                let sent = kem.encapsulate_with_randomness(&self.public(device, "ek")?, &self.hidden(device, "m")?)?;
                sent.valid.item()? && sent.ciphertexts.to_vec()? == self.bytes("c") && is(&sent.secrets, "k")?
            }
            (_, "decapsulation") => {
                let received = kem.decapsulate(&self.hidden(device, "dk")?, &self.public(device, "c")?)?;
                received.valid.item()? && is(&received.secrets, "k")?
            }
            (_, "encapsulationKeyCheck") => self.agrees(kem.check_public_keys(&self.public(device, "ek")?))?,
            (_, "decapsulationKeyCheck") => self.agrees(kem.check_secret_keys(&self.hidden(device, "dk")?))?,
            other => panic!("unknown function {other:?}"),
        })
    }

    /// A wrong length fails a check too.
    fn agrees(self, verdict: Result<Tensor<bool>>) -> Result<bool> {
        let passed = if matches!(verdict, Err(Error::Shape { .. })) { false } else { verdict?.item()? };
        Ok(passed == self.flag("testPassed"))
    }

    fn dsa(self, device: &Device) -> Result<bool> {
        let dsa = match self.text("parameterSet") {
            "ML-DSA-44" => MlDsa::DSA_44,
            "ML-DSA-65" => MlDsa::DSA_65,
            "ML-DSA-87" => MlDsa::DSA_87,
            other => panic!("unknown parameter set {other:?}"),
        };
        match self.text("mode") {
            "keyGen" => {
                let keys = dsa.keygen_from_seeds(&self.hidden(device, "seed")?)?;
                Ok(keys.public.to_vec()? == self.bytes("pk") && *keys.secret.export_secret_bytes()? == self.bytes("sk"))
            }
            "sigGen" => self.with_payload(device, &self.bytes("sk")[64..128], |payload| {
                let key = self.hidden(device, "sk")?;
                let signed = match self.flag("deterministic") {
                    true => dsa.sign_deterministic(&key, payload)?,
                    false => dsa.sign_with_randomness(&key, payload, &self.hidden(device, "rnd")?)?,
                };
                Ok(signed.valid.item()? && signed.signatures.to_vec()? == self.bytes("signature"))
            }),
            "sigVer" => self.with_payload(device, &xof::<sha3::Shake256>(&self.bytes("pk"), 64), |payload| {
                self.agrees(dsa.verify(&self.public(device, "pk")?, payload, &self.public(device, "signature")?))
            }),
            other => panic!("unknown mode {other:?}"),
        }
    }

    /// `tr` is the hash of the public key.
    fn with_payload(self, device: &Device, tr: &[u8], body: impl FnOnce(Payload) -> Result<bool>) -> Result<bool> {
        if self.text("signatureInterface") == "internal" {
            // The internal interface hashes the message with no domain and no context.
            return body(Payload::Mu(&match self.flag("externalMu") {
                true => self.public(device, "mu")?,
                false => shake256(&Messages::from_slices(device, &[[tr, &self.bytes("message")].concat()])?, 64)?,
            }));
        }
        let (message, context) = ([self.bytes("message")], &self.bytes("context"));
        if self.text("preHash") == "pure" {
            return body(Payload::Pure { messages: &Messages::from_slices(device, &message)?, context });
        }
        let hash = pre_hash(self.text("hashAlg"));
        body(Payload::PreHashed { digests: &hash.digest(device, &message)?, hash, context })
    }
}

fn pre_hash(name: &str) -> PreHash {
    let known = dsa::PRE_HASHES.iter().find(|(_, known, _)| *known == name);
    known.unwrap_or_else(|| panic!("unknown hash {name:?}")).0
}

/// Runs every case in the folder, and counts them.
fn run(folder: &Path, devices: &[&Device]) -> std::result::Result<usize, String> {
    let (mut count, mut failed) = (0, Vec::new());
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
        let file: Json = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        for group in file["testGroups"].as_array().expect("no `testGroups`") {
            for test in group["tests"].as_array().expect("no `tests`") {
                count += 1;
                let turns = if group["testType"] == "MCT" { 1 } else { devices.len() };
                for device in &devices[..turns] {
                    let outcome = Vector([test, group, &file]).passes(device);
                    if !matches!(outcome, Ok(true)) {
                        failed.push(format!(
                            "{}, case {}, in {:?}: {outcome:?}",
                            path.display(),
                            test["tcId"],
                            device.mode()
                        ));
                    }
                }
            }
        }
    }
    match count {
        0 => Err(format!("{} holds no case", folder.display())),
        _ if failed.is_empty() => Ok(count),
        _ => Err(failed.join("\n")),
    }
}

#[test]
fn every_case_passes() {
    let Some(folder) = common::outside_data("acvp") else { return };
    let count = run(&folder, &both_modes()).unwrap_or_else(|failures| panic!("{failures}"));
    // Past the harness, which hides what passing tests print.
    writeln!(std::io::stderr(), "acvp: {count} cases passed").unwrap();
}

#[test]
fn a_folder_with_no_case_or_a_wrong_one_fails() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = || run(folder.path(), &both_modes()[1..]);
    assert!(outcome().unwrap_err().contains("no case"));
    let with_tests = |tests: Json| {
        let file = serde_json::json!({ "algorithm": "SHAKE-128", "testGroups": [{ "tests": tests }] });
        std::fs::write(folder.path().join("any.json"), file.to_string()).unwrap();
        outcome()
    };
    let empty_message =
        |md: u8| serde_json::json!([{ "tcId": 7, "msg": "", "len": 0, "outLen": 8, "md": format!("{md:02X}") }]);
    let right = xof::<sha3::Shake128>(&[], 1)[0];
    assert!(with_tests(serde_json::json!([])).unwrap_err().contains("no case"));
    assert_eq!(with_tests(empty_message(right)), Ok(1));
    assert!(with_tests(empty_message(!right)).unwrap_err().contains("case 7"));
}
