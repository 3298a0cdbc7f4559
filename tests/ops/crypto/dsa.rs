//! ML-DSA against the crate `ml-dsa`.

use ml_dsa::{ExpandedSigningKey, Signature, VerifyingKey};
use sha2::Digest;
use vulkern::crypto::{Messages, MlDsa, Payload, PreHash};

use super::*;

type Bytes = Vec<u8>;
type Hash = fn(&[u8]) -> Bytes;

fn digest<D: Digest>(message: &[u8]) -> Bytes {
    D::digest(message).to_vec()
}

/// With ACVP's names, in the order of their identifiers, which end in 1 to 12.
pub const PRE_HASHES: [(PreHash, &str, Hash); 12] = [
    (PreHash::Sha256, "SHA2-256", digest::<sha2::Sha256>),
    (PreHash::Sha384, "SHA2-384", digest::<sha2::Sha384>),
    (PreHash::Sha512, "SHA2-512", digest::<sha2::Sha512>),
    (PreHash::Sha224, "SHA2-224", digest::<sha2::Sha224>),
    (PreHash::Sha512_224, "SHA2-512/224", digest::<sha2::Sha512_224>),
    (PreHash::Sha512_256, "SHA2-512/256", digest::<sha2::Sha512_256>),
    (PreHash::Sha3_224, "SHA3-224", digest::<sha3::Sha3_224>),
    (PreHash::Sha3_256, "SHA3-256", digest::<sha3::Sha3_256>),
    (PreHash::Sha3_384, "SHA3-384", digest::<sha3::Sha3_384>),
    (PreHash::Sha3_512, "SHA3-512", digest::<sha3::Sha3_512>),
    (PreHash::Shake128, "SHAKE-128", |message| xof::<sha3::Shake128>(message, 32)),
    (PreHash::Shake256, "SHAKE-256", |message| xof::<sha3::Shake256>(message, 64)),
];

/// A parameter set, and the same in `ml-dsa`. Its functions take the standard's M′.
struct Peer {
    dsa: MlDsa,
    /// The standard's k and ω.
    hints: (usize, usize),
    /// The two keys of a seed.
    keygen: fn(&[u8]) -> (Bytes, Bytes),
    /// Of a private key, M′ and randomness.
    sign: fn(&[u8], &[u8], &[u8]) -> Bytes,
    /// Of a public key, M′ and a signature.
    verify: fn(&[u8], &[u8], &[u8]) -> bool,
}

macro_rules! peer {
    ($ours:ident, $theirs:ident, $hints:expr) => {
        // The crate prefers seeds to the standard's encoding of private keys.
        #[allow(deprecated)]
        Peer {
            dsa: MlDsa::$ours,
            hints: $hints,
            keygen: |seed| {
                let key = ExpandedSigningKey::<ml_dsa::$theirs>::from_seed(seed.try_into().unwrap());
                (key.verifying_key().encode().to_vec(), key.to_expanded().to_vec())
            },
            sign: |key, message, rnd| {
                let key = ExpandedSigningKey::<ml_dsa::$theirs>::from_expanded(key.try_into().unwrap());
                key.sign_internal(&[message], rnd.try_into().unwrap()).encode().to_vec()
            },
            verify: |key, message, signature| {
                let key = VerifyingKey::<ml_dsa::$theirs>::decode(key.try_into().unwrap());
                Signature::try_from(signature).is_ok_and(|signature| key.verify_internal(message, &signature))
            },
        }
    };
}

const PEERS: [Peer; 3] =
    [peer!(DSA_44, MlDsa44, (4, 80)), peer!(DSA_65, MlDsa65, (6, 55)), peer!(DSA_87, MlDsa87, (8, 75))];

const CONTEXT: &[u8] = b"a context";

fn formatted(context: &[u8], message: &[u8]) -> Bytes {
    [&[0, context.len() as u8], context, message].concat()
}

/// A batch as the peer signs it, under `CONTEXT`.
struct Signed {
    seeds: Vec<Bytes>,
    public: Vec<Bytes>,
    secret: Vec<Bytes>,
    messages: Vec<Bytes>,
    randomness: Vec<Bytes>,
    signatures: Vec<Bytes>,
}

impl Peer {
    fn signed(&self, rng: &mut Rng, count: usize) -> Signed {
        let (seeds, randomness) = (random_rows(rng, count, 32), random_rows(rng, count, 32));
        let messages: Vec<_> = (0..count).map(|at| random_bytes(rng, at * 61 % 400)).collect();
        let (public, secret): (_, Vec<_>) = seeds.iter().map(|seed| (self.keygen)(seed)).unzip();
        let sign = |at: usize| (self.sign)(&secret[at], &formatted(CONTEXT, &messages[at]), &randomness[at]);
        Signed { signatures: (0..count).map(sign).collect(), seeds, public, secret, messages, randomness }
    }
}

fn pure(messages: &Messages) -> Payload<'_> {
    Payload::Pure { messages, context: CONTEXT }
}

#[test]
fn seeded_cases_interoperate_both_ways() {
    for peer @ Peer { dsa, .. } in &PEERS {
        let theirs = peer.signed(&mut Rng::with_seed(1), sized(both_modes()[0], 100, 17));
        on(all_devices(), |device| {
            let keys = dsa.keygen_from_seeds(&hidden(device, &theirs.seeds)?)?;
            expect_rows(&rows_of(&keys.public)?, &theirs.public, "public keys");
            expect_rows(&exported(&keys.secret)?, &theirs.secret, "private keys");

            let messages = Messages::from_slices(device, &theirs.messages)?;
            let signed =
                dsa.sign_with_randomness(&keys.secret, pure(&messages), &hidden(device, &theirs.randomness)?)?;
            let signatures = rows_of(&signed.signatures)?;
            expect_rows(&signatures, &theirs.signatures, "signatures");
            assert!((peer.verify)(&theirs.public[1], &formatted(CONTEXT, &theirs.messages[1]), &signatures[1]));

            let verified = dsa.verify(&keys.public, pure(&messages), &public(device, &theirs.signatures)?)?;
            assert_eq!([signed.valid.to_vec()?, verified.to_vec()?].concat(), vec![true; 2 * signatures.len()]);
            Ok(())
        });
    }
}

#[test]
fn one_key_signs_a_batch_hedged_or_deterministically() {
    on(all_devices(), |device| {
        let (peer @ Peer { dsa, .. }, context) = (&PEERS[0], &[7; 255]);
        let keys = dsa.keygen(device, 2)?;
        let (key, secret) = (keys.public.narrow(0, 1, 1)?, keys.secret.narrow(1, 1)?);
        let (host_keys, host_secret) = (rows_of(&keys.public)?, secret.export_secret_bytes()?);
        assert!(host_keys[0] != host_keys[1]);
        let texts: [&[u8]; 3] = [b"same", b"same", b""];
        let payload = Payload::Pure { messages: &Messages::from_slices(device, &texts)?, context };

        let expected = texts.map(|text| (peer.sign)(&host_secret, &formatted(context, text), &[0; 32]));
        expect_rows(&rows_of(&dsa.sign_deterministic(&secret, payload)?.signatures)?, &expected, "deterministic");
        let signatures = dsa.sign(&secret, payload)?.signatures;
        let hedged = rows_of(&signatures)?;
        assert!(hedged[0] != hedged[1] && hedged[0] != expected[0]);
        assert!((0..3).all(|at| (peer.verify)(&host_keys[1], &formatted(context, texts[at]), &hedged[at])));
        assert_eq!(dsa.verify(&key, payload, &signatures)?.to_vec()?, [true; 3]);
        assert_eq!(dsa.verify(&keys.public.narrow(0, 0, 1)?, payload, &signatures)?.to_vec()?, [false; 3]);
        Ok(())
    });
}

#[test]
fn every_pre_hash_and_an_external_mu() -> Result<()> {
    let (peer @ Peer { dsa, .. }, device) = (&PEERS[0], both_modes()[1]);
    let (host_key, host_secret) = (peer.keygen)(&[2; 32]);
    let (key, secret) =
        (public(device, std::slice::from_ref(&host_key))?, hidden(device, std::slice::from_ref(&host_secret))?);
    for ((hash, name, reference), id) in PRE_HASHES.into_iter().zip(1..) {
        let oid = [0x06, 0x09, 0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02, id];
        let input = [&[1, CONTEXT.len() as u8], CONTEXT, &oid, &reference(b"text")].concat();
        let expected = [(peer.sign)(&host_secret, &input, &[0; 32])];
        let digests = hash.digest(device, &["other", "text"])?.narrow(0, 1, 1)?;
        let payload = Payload::PreHashed { digests: &digests, hash, context: CONTEXT };
        let mu = dsa.mu(&key, payload)?;
        assert_eq!(mu.to_vec()?, xof::<sha3::Shake256>(&[xof::<sha3::Shake256>(&host_key, 64), input].concat(), 64));
        for payload in [payload, Payload::Mu(&mu)] {
            expect_rows(&rows_of(&dsa.sign_deterministic(&secret, payload)?.signatures)?, &expected, name);
            assert!(dsa.verify(&key, payload, &public(device, &expected)?)?.item()?, "{name}");
        }
    }
    Ok(())
}

/// The second to fourth leave the set of hints as it was, so that only the check of their encoding can refuse them.
fn forgeries(signature: &[u8], (k, omega): (usize, usize)) -> Vec<Bytes> {
    let (len, list) = (signature.len(), signature.len() - k - omega);
    let listed = usize::from(signature[len - 1]);
    assert!(listed < omega && signature[len - k] >= 2, "this seed does not suit the test");
    let edits: [&dyn Fn(&mut Bytes); 10] = [
        &|forged| forged[0] ^= 1,
        &|forged| forged.swap(list, list + 1),
        &|forged| forged[list + omega - 1] = 1,
        &|forged| {
            forged.copy_within(list..list + listed, list + 1);
            forged[len - k..].iter_mut().for_each(|count| *count += 1);
        },
        &|forged| forged[len - 1] = omega as u8 + 1,
        &|forged| forged[len - 2] = 0,
        &|forged| forged[list - 1] ^= 1,
        &|forged| forged[100..110].fill(0),
        &|forged| forged.fill(0),
        &|forged| forged.fill(0xff),
    ];
    let forge = |edit: &dyn Fn(&mut Bytes)| {
        let mut forged = signature.to_vec();
        edit(&mut forged);
        forged
    };
    edits.into_iter().map(forge).collect()
}

#[test]
fn a_malformed_signature_fails_its_own_item() {
    for peer @ Peer { dsa, .. } in &PEERS {
        let theirs = peer.signed(&mut Rng::with_seed(3), 1);
        let sound = &theirs.signatures[..];
        let signatures = [sound, &forgeries(&sound[0], peer.hints), sound].concat();
        let expected: Vec<_> = signatures.iter().map(|signature| *signature == sound[0]).collect();
        on(both_modes(), |device| {
            let messages = Messages::from_rows(&blank(device, signatures.len(), 0)?)?;
            let (key, signatures) = (public(device, &theirs.public)?, public(device, &signatures)?);
            assert_eq!(dsa.verify(&key, pure(&messages), &signatures)?.to_vec()?, expected);
            let no_context = Payload::Pure { messages: &messages, context: &[] };
            assert!(!dsa.verify(&key, no_context, &signatures)?.to_vec()?.contains(&true));
            Ok(())
        });
    }
}

/// ML-DSA-65's signature of the empty message under a key of zeros, with no hints and the constant `z0` as its whole z.
/// As t1 is zero, any z satisfies the equation, and only its norm can be wrong.
fn signature_with(z0: i64) -> Bytes {
    const Q: i64 = 8_380_417;
    const ALPHA: i64 = (Q - 1) / 16;
    let powers: Vec<i64> = std::iter::successors(Some(1), |power| Some(power * 1753 % Q)).take(512).collect();
    let w1 = (0..6).flat_map(|row| {
        let stream = xof::<sha3::Shake128>(&[&[0; 33][..], &[row]].concat(), 894);
        let candidates = stream.chunks(3).map(|b| i64::from(u32::from_le_bytes([b[0], b[1], b[2] & 0x7f, 0])));
        let entry: Vec<_> = candidates.filter(|&a| a < Q).take(256).collect();
        let powers = &powers;
        (0..256).map(move |n| {
            // The inverse transform by its definition. 8347681 is 1 / 256.
            let term = |i: u8| entry[usize::from(i)] * powers[511 * n * (2 * usize::from(i.reverse_bits()) + 1) % 512];
            let w = ((0..=255).map(term).sum::<i64>() % Q * 8_347_681 % Q * z0).rem_euclid(Q);
            ((w + ALPHA / 2 - 1) / ALPHA % 16) as u8
        })
    });
    let w1: Bytes = w1.collect::<Bytes>().chunks(2).map(|pair| pair[0] | pair[1] << 4).collect();
    let hash = |parts: &[&[u8]], len| xof::<sha3::Shake256>(&parts.concat(), len);
    let mu = hash(&[&hash(&[&[0; 1952]], 64), &formatted(CONTEXT, &[])], 64);
    let z = (0..5 * 128).flat_map(|pair| {
        let fields = (1 << 19) - if pair == 0 { z0 } else { 0 } + (1 << 39);
        fields.to_le_bytes().into_iter().take(5)
    });
    hash(&[&mu, &w1], 48).into_iter().chain(z).chain([0; 61]).collect()
}

#[test]
fn the_bound_on_z_is_exact() {
    let (peer, bound, expected) = (&PEERS[1], (1 << 19) - 196, [true, false, true, false]);
    let signatures = [bound - 1, bound, 1 - bound, -bound].map(signature_with);
    assert_eq!(
        signatures.each_ref().map(|signature| (peer.verify)(&[0; 1952], &formatted(CONTEXT, &[]), signature)),
        expected
    );
    on(both_modes(), |device| {
        let (key, messages) = (blank(device, 1, 1952)?, Messages::from_rows(&blank(device, 4, 0)?)?);
        assert_eq!(peer.dsa.verify(&key, pure(&messages), &public(device, &signatures)?)?.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn a_malformed_key_fails_its_own_item() {
    for peer @ Peer { dsa, .. } in &PEERS {
        let mut theirs = peer.signed(&mut Rng::with_seed(4), 4);
        // The first coefficient of s1 and the last of s2.
        theirs.secret[0][128] = 0xff;
        theirs.secret[2][dsa.secret_key_len() - 416 * peer.hints.0 - 1] = 0xff;
        theirs.public[3][40] ^= 1;
        on(both_modes(), |device| {
            let (keys, messages) = (hidden(device, &theirs.secret)?, Messages::from_slices(device, &theirs.messages)?);
            let signed = dsa.sign_with_randomness(&keys, pure(&messages), &hidden(device, &theirs.randomness)?)?;
            assert_eq!(signed.valid.to_vec()?, [false, true, false, true]);
            let mut expected = theirs.signatures.clone();
            expected.iter_mut().step_by(2).for_each(|signature| signature.fill(0));
            expect_rows(&rows_of(&signed.signatures)?, &expected, "signatures");
            let (keys, signatures) = (public(device, &theirs.public)?, public(device, &theirs.signatures)?);
            assert_eq!(dsa.verify(&keys, pure(&messages), &signatures)?.to_vec()?, [true, true, true, false]);
            Ok(())
        });
    }
}

#[test]
fn verification_takes_views_and_replays() {
    let (dsa, theirs) = (PEERS[1].dsa, PEERS[1].signed(&mut Rng::with_seed(5), 3));
    on(both_modes(), |device| {
        let messages = Messages::from_slices(device, &theirs.messages)?;
        for (keys, signatures) in views(device, &theirs.public)?.iter().zip(views(device, &theirs.signatures)?) {
            let graph = device.capture(|| dsa.verify(keys, pure(&messages), &signatures))?;
            graph.replay()?;
            assert_eq!(graph.output().to_vec()?, [true; 3]);
            signatures.narrow(0, 1, 1)?.write(&theirs.signatures[0])?;
            graph.replay()?;
            assert_eq!(graph.output().to_vec()?, [true, false, true]);
        }
        Ok(())
    });
}

#[test]
fn an_empty_batch() {
    on(both_modes(), |device| {
        let (dsa, messages) = (MlDsa::DSA_65, Messages::from_slices(device, &[""; 0])?);
        for keys in [dsa.keygen(device, 0)?, dsa.keygen(device, 1)?] {
            for signed in
                [dsa.sign(&keys.secret, pure(&messages))?, dsa.sign_deterministic(&keys.secret, pure(&messages))?]
            {
                assert_eq!(signed.signatures.shape(), [0, 3309]);
                assert_eq!(dsa.verify(&keys.public, pure(&messages), &signed.signatures)?.shape(), [0]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_wrong_length_or_a_long_context_is_refused_before_any_launch() -> Result<()> {
    without_a_launch(|device| {
        let (dsa, secret) = (MlDsa::DSA_65, |count, len| Secret::random(device, [count, len]));
        let (keys, signer, signatures) = (blank(device, 2, 1952)?, secret(2, 4032)?, blank(device, 2, 3309)?);
        let (messages, short) = (&Messages::from_slices(device, &["a", "b"])?, &blank(device, 2, 32)?);
        let hashed = |hash, context| Payload::PreHashed { digests: short, hash, context };
        for long in [Payload::Pure { messages, context: &[0; 256] }, hashed(PreHash::Sha256, &[0; 256])] {
            refused!(dsa.sign(&signer, long), Argument, "MlDsa::sign");
            refused!(dsa.verify(&keys, long, &signatures), Argument, "MlDsa::verify");
            refused!(dsa.mu(&keys, long), Argument, "MlDsa::mu");
        }
        for wrong in [Payload::Mu(short), hashed(PreHash::Sha512, &[]), Payload::Mu(&blank(device, 3, 64)?)] {
            refused!(dsa.sign_deterministic(&signer, wrong), Shape, "MlDsa::sign");
            refused!(dsa.verify(&keys, wrong, &signatures), Shape, "MlDsa::verify");
        }
        refused!(dsa.keygen_from_seeds(&secret(2, 64)?), Shape, "MlDsa::keygen");
        refused!(dsa.sign(&secret(2, 2560)?, pure(messages)), Shape, "MlDsa::sign");
        refused!(dsa.sign_with_randomness(&signer, pure(messages), &secret(2, 64)?), Shape, "MlDsa::sign");
        refused!(dsa.verify(&blank(device, 2, 1951)?, pure(messages), &signatures), Shape, "MlDsa::verify");
        refused!(dsa.verify(&keys, pure(messages), &blank(device, 2, 3308)?), Shape, "MlDsa::verify");
        refused!(dsa.verify(&keys, pure(messages), &blank(cramped(), 2, 3309)?), WrongDevice, "MlDsa::verify");
        refused!(dsa.sign(&signer, Payload::Mu(&blank(cramped(), 2, 64)?)), WrongDevice, "MlDsa::sign");
        Ok(())
    })
}
