//! Seeded draws. Each is a hash of the scene's seed, the being, a tick and a count.

use crate::records::Who;
use crate::scene::Scene;

/// The SplitMix64 output function.
#[inline(always)]
pub fn mix(input: u64) -> u64 {
    let mut bits = input.wrapping_add(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// From 0 up to 1.
#[inline(always)]
pub fn fraction(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

impl Scene {
    /// The seed and the id behind a being's draws, and what to add to a tick.
    #[inline]
    pub fn luck(&self, who: Who) -> (u64, u64, i64) {
        let being = &self.beings[who];
        being.rarities.as_ref().and_then(|it| it.luck).unwrap_or((self.world.seed(), being.id, 0))
    }

    /// A skill's draw, from 0 up to 1. Journals replay by it, so it must never change: it is the
    /// BLAKE2b of text such as `7:(12, 340, 1)`.
    pub fn draw(&self, who: Who, tick: i64, key: Option<i64>) -> f64 {
        let (seed, id, offset) = self.luck(who);
        let (mut text, mut length, mut digits) = ([0; 96], 0, itoa::Buffer::new());
        let mut put = |part: &str| {
            text[length..][..part.len()].copy_from_slice(part.as_bytes());
            length += part.len();
        };
        put(digits.format(seed));
        put(":(");
        put(digits.format(id));
        for number in [tick.wrapping_add(offset)].into_iter().chain(key) {
            put(", ");
            put(digits.format(number));
        }
        put(")");
        let hash = blake2b_simd::Params::new().hash_length(6).hash(&text[..length]);
        let bits = hash.as_bytes().iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bits as f64 / (1_u64 << 48) as f64
    }

    /// Where the draws of a table's decision at this tick begin.
    #[inline]
    pub(crate) fn decision_seed(&self, who: Who) -> u64 {
        self.seed_at(who, self.now())
    }

    #[inline]
    pub(crate) fn seed_at(&self, who: Who, tick: i64) -> u64 {
        let (seed, id, offset) = self.luck(who);
        mix(mix(mix(seed) ^ id) ^ tick.wrapping_add(offset) as u64)
    }
}
