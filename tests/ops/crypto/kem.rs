//! ML-KEM against the crate `ml-kem`.

use ml_kem::{Decapsulate, DecapsulationKey, EncapsulationKey, KeyExport};
use vulkern::crypto::MlKem;

use super::*;

type Bytes = Vec<u8>;

/// A parameter set, and the same in `ml-kem`.
struct Peer {
    kem: MlKem,
    /// The two keys of a seed.
    keygen: fn(&[u8]) -> (Bytes, Bytes),
    /// The ciphertext and the secret of a key and randomness.
    encapsulate: fn(&[u8], &[u8]) -> (Bytes, Bytes),
    decapsulate: fn(&[u8], &[u8]) -> Bytes,
}

macro_rules! peer {
    ($ours:ident, $theirs:ident) => {
        // The crate prefers seeds to the standard's encoding of decapsulation keys.
        #[allow(deprecated)]
        Peer {
            kem: MlKem::$ours,
            keygen: |seed| {
                let key = DecapsulationKey::<ml_kem::$theirs>::from_seed(seed.try_into().unwrap());
                (
                    key.encapsulation_key().to_bytes().to_vec(),
                    ml_kem::ExpandedKeyEncoding::to_expanded_bytes(&key).to_vec(),
                )
            },
            encapsulate: |key, m| {
                let key = EncapsulationKey::<ml_kem::$theirs>::new(key.try_into().unwrap()).unwrap();
                let (ciphertext, secret) = key.encapsulate_deterministic(m.try_into().unwrap());
                (ciphertext.to_vec(), secret.to_vec())
            },
            decapsulate: |key, ciphertext| {
                let key = DecapsulationKey::<ml_kem::$theirs>::from_expanded(key.try_into().unwrap()).unwrap();
                key.decapsulate(ciphertext.try_into().unwrap()).to_vec()
            },
        }
    };
}

const PEERS: [Peer; 3] = [peer!(KEM_512, MlKem512), peer!(KEM_768, MlKem768), peer!(KEM_1024, MlKem1024)];

/// A batch as the peer computes it.
struct Exchange {
    seeds: Vec<Bytes>,
    public: Vec<Bytes>,
    secret: Vec<Bytes>,
    randomness: Vec<Bytes>,
    ciphertexts: Vec<Bytes>,
    shared: Vec<Bytes>,
}

impl Peer {
    fn exchange(&self, rng: &mut Rng, count: usize) -> Exchange {
        let (seeds, randomness) = (random_rows(rng, count, 64), random_rows(rng, count, 32));
        let (public, secret): (Vec<_>, _) = seeds.iter().map(|seed| (self.keygen)(seed)).unzip();
        let (ciphertexts, shared) = public.iter().zip(&randomness).map(|(key, m)| (self.encapsulate)(key, m)).unzip();
        Exchange { seeds, public, secret, randomness, ciphertexts, shared }
    }

    fn decapsulate_all(&self, keys: &[Bytes], ciphertexts: &[Bytes]) -> Vec<Bytes> {
        keys.iter().cycle().zip(ciphertexts).map(|(key, ciphertext)| (self.decapsulate)(key, ciphertext)).collect()
    }
}

#[test]
fn seeded_cases_interoperate_both_ways() {
    on(all_devices(), |device| {
        for peer @ Peer { kem, .. } in &PEERS {
            let count = sized(device, 150, 19);
            let theirs = peer.exchange(&mut Rng::with_seed(device.mode() as u64), count);
            let keys = kem.keygen_from_seeds(&hidden(device, &theirs.seeds)?)?;
            expect_rows(&rows_of(&keys.public)?, &theirs.public, "encapsulation keys");
            expect_rows(&exported(&keys.secret)?, &theirs.secret, "decapsulation keys");

            let sent = kem.encapsulate_with_randomness(&keys.public, &hidden(device, &theirs.randomness)?)?;
            let ciphertexts = rows_of(&sent.ciphertexts)?;
            expect_rows(&ciphertexts, &theirs.ciphertexts, "ciphertexts");
            expect_rows(&exported(&sent.secrets)?, &peer.decapsulate_all(&theirs.secret, &ciphertexts), "secrets sent");

            let received = kem.decapsulate(&hidden(device, &theirs.secret)?, &public(device, &theirs.ciphertexts)?)?;
            expect_rows(&exported(&received.secrets)?, &theirs.shared, "secrets received");
            assert_eq!([sent.valid.to_vec()?, received.valid.to_vec()?], [vec![true; count], vec![true; count]]);
        }
        Ok(())
    });
}

#[test]
fn fresh_randomness_differs_and_one_key_serves_a_batch() {
    on(all_devices(), |device| {
        let peer @ Peer { kem, .. } = &PEERS[2];
        let keys = kem.keygen(device, 2)?;
        let (both, key) = (exported(&keys.secret)?, keys.secret.narrow(1, 1)?);
        assert!(both[0] != both[1] && exported(&kem.keygen(device, 1)?.secret)?[0] != both[0]);
        let sent = kem.encapsulate(&keys.public.narrow(0, 1, 1)?.expand([5, kem.public_key_len()])?)?;
        let shared = peer.decapsulate_all(&both[1..], &rows_of(&sent.ciphertexts)?);
        assert!(shared.windows(2).all(|pair| pair[0] != pair[1]));
        let received = kem.decapsulate(&key, &sent.ciphertexts)?;
        assert_eq!([exported(&sent.secrets)?, exported(&received.secrets)?], [shared.clone(), shared]);
        assert_eq!([sent.valid.to_vec()?, received.valid.to_vec()?], [[true; 5]; 2]);
        Ok(())
    });
}

#[test]
fn a_bad_ciphertext_gives_the_secret_of_implicit_rejection() {
    on(both_modes(), |device| {
        for peer @ Peer { kem, .. } in &PEERS {
            let Exchange { secret, mut ciphertexts, shared, .. } = peer.exchange(&mut Rng::with_seed(3), 6);
            let len = kem.ciphertext_len();
            // The first and the last bit, and a low one that decryption would shrug off.
            ciphertexts[0][0] ^= 1;
            ciphertexts[1][len - 1] ^= 0x80;
            ciphertexts[2][550] ^= 1;
            (ciphertexts[3], ciphertexts[4]) = (vec![0; len], vec![0xff; len]);
            let received = kem.decapsulate(&hidden(device, &secret)?, &public(device, &ciphertexts)?)?;
            let got = exported(&received.secrets)?;
            assert_eq!(got, peer.decapsulate_all(&secret, &ciphertexts));
            assert_eq!(got.iter().zip(&shared).position(|(got, shared)| got == shared), Some(5));
            assert_eq!(received.valid.to_vec()?, [true; 6]);
        }
        Ok(())
    });
}

#[test]
fn a_malformed_key_fails_its_own_item() {
    on(both_modes(), |device| {
        for peer @ Peer { kem, .. } in &PEERS {
            let mut theirs = peer.exchange(&mut Rng::with_seed(4), 4);
            // The first coefficient becomes q, the last one 4095, and another q - 1, which is sound.
            let end = kem.public_key_len() - 32;
            theirs.public[0][..2].copy_from_slice(&[0x01, 0x0d]);
            theirs.public[2][end - 2..end].copy_from_slice(&[0xf0, 0xff]);
            theirs.public[3][..2].copy_from_slice(&[0x00, 0x0d]);
            let keys = public(device, &theirs.public)?;
            let sent = kem.encapsulate_with_randomness(&keys, &hidden(device, &theirs.randomness)?)?;
            assert_eq!(
                [sent.valid.to_vec()?, kem.check_public_keys(&keys)?.to_vec()?],
                [[false, true, false, true]; 2]
            );
            let (zeros, edge) =
                (vec![0; kem.ciphertext_len()], (peer.encapsulate)(&theirs.public[3], &theirs.randomness[3]));
            let expected = [zeros.clone(), theirs.ciphertexts[1].clone(), zeros, edge.0];
            expect_rows(&rows_of(&sent.ciphertexts)?, &expected, "ciphertexts");
            assert_eq!(exported(&sent.secrets)?[1], theirs.shared[1]);

            // The embedded key, and its hash.
            let len = kem.secret_key_len();
            theirs.secret[1][end + 5] ^= 1;
            theirs.secret[2][len - 33] ^= 1;
            let keys = hidden(device, &theirs.secret)?;
            let received = kem.decapsulate(&keys, &public(device, &theirs.ciphertexts)?)?;
            assert_eq!(
                [received.valid.to_vec()?, kem.check_secret_keys(&keys)?.to_vec()?],
                [[true, false, false, true]; 2]
            );
            for at in [1, 2] {
                let input = [&theirs.secret[at][len - 32..], &theirs.ciphertexts[at]].concat();
                theirs.shared[at] = xof::<sha3::Shake256>(&input, 32);
            }
            assert_eq!(exported(&received.secrets)?, theirs.shared);
        }
        Ok(())
    });
}

#[test]
fn views_give_the_results_of_their_copies() {
    on(both_modes(), |device| {
        let (kem, theirs) = (PEERS[0].kem, PEERS[0].exchange(&mut Rng::with_seed(5), 4));
        let (randomness, secret) =
            (hidden(device, &theirs.randomness)?.narrow(1, 3)?, hidden(device, &theirs.secret)?.narrow(1, 3)?);
        for (keys, ciphertexts) in
            views(device, &theirs.public[1..])?.iter().zip(views(device, &theirs.ciphertexts[1..])?)
        {
            let sent = kem.encapsulate_with_randomness(keys, &randomness)?;
            expect_rows(&rows_of(&sent.ciphertexts)?, &theirs.ciphertexts[1..], "ciphertexts");
            assert_eq!(exported(&kem.decapsulate(&secret, &ciphertexts)?.secrets)?, theirs.shared[1..]);
        }
        Ok(())
    });
}

#[test]
fn an_empty_batch() {
    on(both_modes(), |device| {
        let kem = MlKem::KEM_768;
        let keys = kem.keygen(device, 0)?;
        let sent = kem.encapsulate(&keys.public)?;
        assert_eq!((keys.secret.shape(), sent.ciphertexts.shape()), ([0, 2400], &[0, 1088][..]));
        for keys in [keys, kem.keygen(device, 1)?] {
            let received = kem.decapsulate(&keys.secret, &sent.ciphertexts)?;
            assert_eq!((received.secrets.shape(), received.valid.shape()), ([0, 32], &[0][..]));
        }
        Ok(())
    });
}

#[test]
fn a_wrong_length_is_refused_before_any_launch() -> Result<()> {
    without_a_launch(|device| {
        let (kem, secret) = (MlKem::KEM_768, |count, len| Secret::random(device, [count, len]));
        let keys = blank(device, 2, 1184)?;
        refused!(kem.keygen(device, usize::MAX), Limit, "MlKem::keygen");
        refused!(kem.keygen_from_seeds(&secret(2, 32)?), Shape, "MlKem::keygen");
        refused!(kem.encapsulate(&blank(device, 2, 800)?), Shape, "MlKem::encapsulate");
        refused!(kem.encapsulate(&keys.flatten(0, 1)?), Shape, "MlKem::encapsulate");
        refused!(kem.encapsulate_with_randomness(&keys, &secret(1, 32)?), Shape, "MlKem::encapsulate");
        let foreign = Secret::random(cramped(), [2, 32])?;
        refused!(kem.encapsulate_with_randomness(&keys, &foreign), WrongDevice, "MlKem::encapsulate");
        refused!(kem.decapsulate(&secret(2, 2400)?, &blank(device, 2, 1087)?), Shape, "MlKem::decapsulate");
        refused!(kem.decapsulate(&secret(2, 1632)?, &blank(device, 2, 1088)?), Shape, "MlKem::decapsulate");
        refused!(kem.decapsulate(&secret(2, 2400)?, &blank(device, 3, 1088)?), Shape, "MlKem::decapsulate");
        refused!(kem.decapsulate(&secret(2, 2400)?, &blank(cramped(), 2, 1088)?), WrongDevice, "MlKem::decapsulate");
        refused!(kem.check_public_keys(&blank(device, 2, 1185)?), Shape, "MlKem::check_public_keys");
        refused!(kem.check_secret_keys(&secret(2, 64)?), Shape, "MlKem::check_secret_keys");
        Ok(())
    })
}
